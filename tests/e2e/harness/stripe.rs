//! The fake Stripe behind an HTTP server on loopback, which can lose and withhold its answers.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, Method, Uri},
    response::Response,
    serve::ListenerExt,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    fake_stripe::{Answer, Call, Mishap, Stripe},
    port::listen,
};

pub const STRIPE_KEY: &str = "sk_test_n0tF0rL0gs";

/// What the server does with one request.
#[derive(Clone, Copy)]
pub enum Handling {
    Serve,
    Suffer(Mishap),
    /// Does what was asked, and breaks the connection.
    LoseReply,
    /// Does nothing more, and never answers.
    Hang,
}

type Script = Box<dyn FnMut(&mut Stripe, &Call) -> Handling + Send>;

pub struct Office {
    pub stripe: Stripe,
    /// Each request, with the error code or the status of its answer if it got one.
    pub log: Vec<(Call, String)>,
    /// How far its clock is ahead, in seconds.
    pub skew: i64,
    pub key: String,
    script: Script,
}

#[derive(Clone)]
struct Shared {
    office: Arc<Mutex<Office>>,
    is_open: watch::Sender<bool>,
}

pub struct StripeServer {
    shared: Shared,
    address: SocketAddr,
    _server: AbortOnDropHandle<()>,
}

impl StripeServer {
    pub fn start() -> Self {
        let script: Script = Box::new(|_, _| Handling::Serve);
        let office =
            Office { stripe: Stripe::default(), log: Vec::new(), skew: 0, key: STRIPE_KEY.into(), script };
        let shared = Shared { office: Arc::new(office.into()), is_open: watch::Sender::new(true) };
        let (router, (listener, address)) =
            (Router::new().fallback(handle).with_state(shared.clone()), listen());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { shared, address, _server: AbortOnDropHandle::new(server) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn office(&self) -> MutexGuard<'_, Office> {
        self.shared.office.lock().unwrap()
    }

    pub fn script(&self, script: impl FnMut(&mut Stripe, &Call) -> Handling + Send + 'static) {
        self.office().script = Box::new(script);
    }

    /// The requests with this action, each with how it was answered.
    pub fn requests(&self, action: &str) -> Vec<(Call, String)> {
        self.office().log.iter().filter(|(call, _)| call.action() == action).cloned().collect()
    }

    /// Keeps every request waiting until [`StripeServer::proceed`].
    pub fn stall(&self) {
        self.shared.is_open.send_replace(false);
    }

    pub fn proceed(&self) {
        self.shared.is_open.send_replace(true);
    }

    /// How many requests are being kept waiting.
    pub fn stalled(&self) -> usize {
        self.shared.is_open.receiver_count()
    }
}

async fn handle(
    State(shared): State<Shared>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    shared.is_open.subscribe().wait_for(|is_open| *is_open).await.unwrap();
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
    let is_post = method == Method::POST;
    let form = if is_post { body.as_str() } else { uri.query().unwrap_or_default() };
    let fields = url::form_urlencoded::parse(form.as_bytes()).into_owned().collect();
    let call = Call { is_post, path: uri.path().into(), fields, key: header("idempotency-key") };
    assert!(header("stripe-version").is_some() && call.key.is_some() == is_post, "{call:?}");

    let (handling, answer) = shared.office.lock().unwrap().take(call, header("authorization"));
    let Some(answer) = answer else { return std::future::pending().await };
    let mut head = Response::builder().status(answer.status);
    if answer.is_replayed {
        head = head.header("idempotent-replayed", "true");
    }
    if let Some(should_retry) = answer.should_retry {
        head = head.header("stripe-should-retry", should_retry.to_string());
    }
    let body = match handling {
        Handling::LoseReply => Body::from_stream(tokio_stream::once(Err::<String, _>("the reply is lost"))),
        _ => answer.body.to_string().into(),
    };
    head.body(body).unwrap()
}

impl Office {
    fn take(&mut self, call: Call, authorization: Option<String>) -> (Handling, Option<Answer>) {
        self.stripe.now = quittance_runtime::now().seconds() + self.skew;
        let handling = (self.script)(&mut self.stripe, &call);
        let answer = match handling {
            _ if authorization != Some(format!("Bearer {}", self.key)) => {
                let mut answer = Answer::error(401, "invalid_request_error", "api_key_expired");
                answer.body["error"]["message"] = authorization.into();
                Some(answer)
            }
            Handling::Serve | Handling::LoseReply => Some(self.stripe.serve(&call, None)),
            Handling::Suffer(mishap) => Some(self.stripe.serve(&call, Some(mishap))),
            Handling::Hang => None,
        };
        let told = answer
            .as_ref()
            .map(|it| it.body["error"]["code"].as_str().map_or(it.status.to_string(), Into::into));
        self.log.push((call, told.unwrap_or_default()));
        (handling, answer)
    }
}
