//! Headers and certificate authorities: where they go, and where they never do.

use std::{fs, net::SocketAddr, sync::Arc};

use quittance_proto::admission::v1::{
    self as admission, GetSellerRequest, OperationState::*, Protocol, RegisterSellerRequest,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};
use tokio_util::task::AbortOnDropHandle;
use tonic::Code;

use super::with_header;
use crate::{
    calls::both_protocols,
    contract::costly,
    harness::{Market, Money, Order, Plan, REPORT, Reply, Seller, Service, refusal, run, until},
};

const SECRET: &str = "c2VjcmV0IHRoYXQgbm9ib2R5IG1heSBzZWU";

/// TLS in front of a seller, under a certificate of its own making.
struct Front {
    url: String,
    certificate: String,
    _server: AbortOnDropHandle<()>,
}

impl Front {
    async fn of(seller: SocketAddr, protocol: Protocol) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
        config.alpn_protocols.extend((protocol == Protocol::Grpc).then(|| b"h2".to_vec()));
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let accepting = acceptor.accept(stream);
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut accepting.await?,
                        &mut TcpStream::connect(seller).await?,
                    )
                    .await
                });
            }
        });
        Self { url, certificate: made.cert.pem(), _server: AbortOnDropHandle::new(server) }
    }
}

#[tokio::test]
async fn a_sellers_authorities_vouch_for_that_seller_alone() {
    for market in both_protocols().await {
        let listing = |name| market.seller.listing(name);
        let open = || Front::of(market.seller.address(), listing("acme").protocol());
        let (front, stranger) = (open().await, open().await);
        for (name, authorities) in
            [("own", &*front.certificate), ("other", &stranger.certificate), ("none", "")]
        {
            let seller = admission::Seller {
                url: front.url.clone(),
                ca_certificates: authorities.into(),
                ..listing(name)
            };
            market.register(with_header("Authorization", "Bearer token", seller)).await;
        }

        market
            .assert_ending(
                &market.buy(Order::new("own").seller("own")).await,
                Completed,
                Money::Captured(100),
            )
            .await;
        for name in ["other", "none"] {
            let refused = market.buy(Order::new(name).seller(name)).await;
            market.assert_ending(&refused, NotAcceptedAfterDispatchCommit, Money::Released).await;
            assert!(refused.ending().reason.contains("certificate"), "{}", refused.ending().reason);
        }
        let [call] = market.seller.calls().try_into().unwrap();
        assert_eq!(call.header("authorization"), "Bearer token");
    }
}

#[tokio::test]
async fn a_secret_from_a_file_or_a_variable_reaches_its_seller_and_no_answer_log_or_operation() {
    let market = Market::open().await;
    let node = market.node(Service::Admission);
    let mut server = node.command();
    server.env("RUST_LOG", "trace").env("ONLY_THE_SERVERS", SECRET);
    node.launch_as(server);
    node.ready().await;

    fs::write(market.folder().join("token.txt"), format!("\u{feff}Bearer {SECRET} \r\n")).unwrap();
    let line = "seller update acme --header Authorization=file:token.txt --signing-secret env:SIGNING --json";
    let mut update = market.command();
    update.args(line.split(' ')).env("SIGNING", format!("whsec_{SECRET}=\n"));
    let updated = run(update).await.succeeds();
    assert_eq!(
        (&updated.json()["header_names"][0], &updated.json()["signed"]),
        (&"authorization".into(), &true.into())
    );

    let mut shown = format!("{updated:?}");
    for (status, state) in [(200, Completed), (401, NotAcceptedAfterDispatchCommit)] {
        market.seller.answer(Reply::json(if status == 200 { REPORT } else { SECRET }).status(status));
        let purchase = market.buy(Order::new(status)).await;
        assert_eq!(purchase.state(), state);
        shown += &format!("{purchase:?}");
    }
    assert_eq!(market.seller.calls()[0].header("authorization"), format!("Bearer {SECRET}"));

    let mistakes = [
        (format!("--header Authorization={SECRET}"), "never a secret itself"),
        (format!("--header Authorization:{SECRET}"), "NAME=file:PATH"),
        ("--header X-Key=env:ONLY_THE_SERVERS".into(), "is not set"),
        ("--signing-secret file:token.txt".into(), "whsec_"),
        ("--ca-certificates file:token.txt".into(), "PEM"),
    ];
    for (options, cause) in mistakes {
        let refused = market.cli(&format!("seller update acme {options}")).await.exits(1);
        assert!(refused.stderr.contains(cause), "{refused:?}");
        shown += &refused.stderr;
    }
    let seller = market.admission().get_seller(GetSellerRequest { seller_id: "acme".into() }).await;
    shown += &format!("{:?} {:?}", seller.unwrap(), market.cli("seller list --json").await.succeeds());
    for table in ["operations", "sellers"] {
        let mut sql = market.sql(Service::Admission).await;
        shown += &String::from_utf8_lossy(
            &sql.column::<Vec<u8>>(&format!("SELECT body FROM {table}")).await.concat(),
        );
    }
    assert!(!shown.contains(SECRET) && !shown.contains("nobody may see") && !node.log().contains(SECRET));

    // To the server, a source is only text.
    market.register(with_header("X-Key", "env:ONLY_THE_SERVERS", market.seller.listing("acme"))).await;
    market.buy(Order::new("literal")).await;
    assert_eq!(market.seller.calls()[2].header("x-key"), "env:ONLY_THE_SERVERS");
}

#[tokio::test]
async fn credentials_that_could_not_work_are_refused_and_not_quoted() {
    let market = Market::open().await;
    let listing = || market.seller.listing("new");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let trusting = |ca_certificates| admission::Seller { ca_certificates, ..listing() };
    let damaged = format!("-----BEGIN CERTIFICATE-----\n{SECRET}=\n-----END CERTIFICATE-----\n");
    let twice = [("x-key".into(), SECRET.into()), ("X-Key".into(), SECRET.into())].into();
    let cases = [
        (with_header("X-Key", &format!("{SECRET}\r\nHost: other"), listing()), "one line"),
        (with_header("X-Key", " ", listing()), "one line"),
        (with_header(&format!("Bearer {SECRET}"), "x", listing()), "names such as"),
        (with_header("Content-Length", SECRET, listing()), "`content-*`"),
        (with_header("Quittance-Terms", SECRET, listing()), "`quittance-*`"),
        (admission::Seller { headers: twice, ..listing() }, "twice"),
        (admission::Seller { signing_secrets: vec!["whsec_c2hvcnQ=".into()], ..listing() }, "24 to 64"),
        (trusting(damaged), "PEM"),
        (trusting(made.cert.pem() + &made.signing_key.serialize_pem()), "private key"),
        (trusting(made.cert.pem()), "https://"),
    ];
    for (seller, cause) in cases {
        let request = RegisterSellerRequest { seller: Some(seller), replace: false };
        let message =
            refusal(market.admission().register_seller(request).await, Code::InvalidArgument).message;
        assert!(message.contains(cause) && !message.contains(SECRET), "{message}");
    }
}

#[tokio::test]
async fn a_rotated_header_reaches_a_call_that_is_sent_again() {
    let market = Market::planned(Plan::default().setting("lease = \"1s\"")).await;
    let timeout = Some(prost_types::Duration { seconds: 3, nanos: 0 });
    let seller = admission::Seller { idempotent: true, timeout, ..market.seller.listing("acme") };
    market.register(with_header("X-Key", "old", seller)).await;
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;

    market.update_acme(&["headers"], with_header("X-Key", "new", Default::default())).await.unwrap();
    market.node(Service::Admission).kill();
    market.seller.proceed();
    market.node(Service::Admission).restart().await;
    market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
    let [first, second] = market.seller.calls().try_into().unwrap();
    assert_eq!((first.header("x-key"), second.header("x-key")), ("old", "new"));
}

#[tokio::test]
async fn headers_stay_with_their_address_and_are_deleted_once_no_open_call_needs_them() {
    let (market, successor) =
        (Market::planned(Plan::default().setting("retention = \"1s\"")).await, Seller::http());
    market.register(with_header("X-Key", "old", market.seller.listing("acme"))).await;
    let waiting = market.begin(costly("r1")).await;

    let moved = market.update_acme(&["url"], successor.listing("acme")).await;
    assert!(refusal(moved, Code::InvalidArgument).message.contains("give them again"));
    market
        .update_acme(&["url", "headers"], with_header("X-Key", "new", successor.listing("acme")))
        .await
        .unwrap();
    market.buy(Order::new("r2")).await;
    market.register(with_header("X-Key", "unused", successor.listing("idle"))).await;
    market.cli("seller remove idle").await.succeeds();

    let mut sql = market.sql(Service::Admission).await;
    assert_eq!(
        sql.execute("UPDATE credentials SET retired_at = retired_at - 60000 WHERE retired_at > 0").await,
        2
    );
    let mut stored = async || sql.column::<String>("SELECT id FROM credentials").await.len();
    until("the idle seller's credentials are deleted", async || stored().await == 2).await;

    market.approve(&waiting).await;
    assert_eq!(market.ended(&waiting).await.state(), Completed);
    assert_eq!(
        (market.seller.calls()[0].header("x-key"), successor.calls()[0].header("x-key")),
        ("old", "new")
    );
    until("the old address's credentials are deleted", async || stored().await == 1).await;
}
