//! Sends one tenant's requests to Stripe, each once and no faster than its rate.

use std::{num::NonZeroU32, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use quittance_runtime::files::Reloading;
use reqwest::{
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
    redirect, retry,
};
use url::{Url, form_urlencoded};

use super::{Settings, settings::is_loopback};
use crate::domain::card::{API_VERSION, Reply, Request, Response};

/// Far more than a page of refunds.
const MAX_BODY_BYTES: usize = 2 << 20;
const MAX_IN_FLIGHT: u32 = 128;
/// Covers the wait for the rate limit, and the commits on either side of a request.
const LEASE_MARGIN: Duration = Duration::from_secs(3);

pub struct Client {
    http: reqwest::Client,
    url: Url,
    authorization: Reloading<HeaderValue>,
    rate: DefaultDirectRateLimiter,
    /// How many requests may be out at once. They are at most two seconds' worth, so that none queues for long.
    pub(super) places: usize,
    /// How long a worker has for one request before another takes over.
    pub(super) lease: Duration,
}

impl Client {
    pub(super) fn new(settings: &Settings) -> anyhow::Result<Self> {
        settings.check()?;
        let (url, rate) = (settings.url()?, settings.requests_per_second);
        let http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .timeout(settings.timeout)
            .user_agent(concat!("quittance/", env!("CARGO_PKG_VERSION")));
        let burst = NonZeroU32::new(rate.get() / 5).unwrap_or(NonZeroU32::MIN);
        Ok(Self {
            http: if is_loopback(&url) { http.no_proxy() } else { http }.build()?,
            url,
            authorization: settings.authorization()?,
            rate: RateLimiter::direct(Quota::per_second(rate).allow_burst(burst)),
            places: MAX_IN_FLIGHT.min(2 * rate.get()) as usize,
            lease: settings.timeout + LEASE_MARGIN,
        })
    }

    pub(super) async fn send(&self, request: &Request) -> Reply {
        self.rate.until_ready().await;
        self.exchange(request).await.unwrap_or_else(|error| {
            let name: &str = request.ask.into();
            let how = match error {
                _ if error.is_connect() => "could not be reached for",
                _ if error.is_timeout() => "took too long over",
                _ => "broke off its answer to",
            };
            Reply::Unknown(format!("Stripe {how} `{name}`"))
        })
    }

    async fn exchange(&self, request: &Request) -> reqwest::Result<Reply> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(&request.fields).finish();
        let mut url = self.url.clone();
        url.set_path(&request.path);
        let builder = match &request.idempotency_key {
            Some(key) => self
                .http
                .post(url)
                .header("idempotency-key", key)
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form),
            None => {
                url.set_query(Some(&form));
                self.http.get(url)
            }
        };
        let authorization = HeaderValue::clone(&self.authorization.current());
        let mut response =
            builder.header(AUTHORIZATION, authorization).header("stripe-version", API_VERSION).send().await?;

        // A body that is cut short here is no JSON, and so counts as unreadable.
        let mut body = Vec::new();
        while body.len() < MAX_BODY_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let flag = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<bool>().ok();
        Ok(request.read(&Response {
            status: response.status().as_u16(),
            should_retry: flag("stripe-should-retry"),
            is_replayed: flag("idempotent-replayed") == Some(true),
            body: &body,
        }))
    }
}
