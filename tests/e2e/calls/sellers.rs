//! How sellers are called, and the forms that their replies take.

use std::io::{Read, Write};

use flate2::{Compression, read::ZlibEncoder, write::GzEncoder};
use quittance_formats::Digest;
use quittance_proto::{
    admission::v1::{self as admission, OperationState::*, RegisterSellerRequest},
    convert::read_timestamp,
};
use tonic::Code;

use super::both_protocols;
use crate::harness::{
    Link, Market, Money, Order, Plan, Proxy, REPORT, Reply, Seller, Service, digest_of, refusal,
};

pub(super) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn an_http_seller_gets_a_post_to_its_tool_with_an_attempt_id_and_no_credential() {
    let market = Market::open().await;
    for (id, base) in [("r1", "/v2"), ("r2", "/v2/")] {
        let url = market.seller.url() + base;
        market.register(admission::Seller { url, ..market.seller.listing("acme") }).await;
        market.buy(Order::new(id).arguments(r#"{"z": "é", "a": 18446744073709551615}"#)).await;
    }

    let calls = market.seller.calls();
    assert!(!calls[0].attempt_id.is_empty() && calls[0].attempt_id != calls[1].attempt_id);
    for call in calls {
        assert_eq!((call.method.as_str(), call.tool.as_str()), ("POST", "v2/report"));
        assert_eq!(call.arguments, r#"{"a":18446744073709551615,"z":"é"}"#);
        assert_eq!(call.headers["content-type"], "application/json");
        assert!(!call.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn a_grpc_seller_is_told_what_is_held_and_until_when() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    let before = quittance_runtime::now();
    market.buy(Order::new("r1")).await;

    let call = market.seller.calls().remove(0);
    assert!(!call.headers.contains_key("authorization"));
    let message = call.message.unwrap();
    assert_eq!((&*message.tool, &*message.arguments), ("report", "{}"));
    assert_eq!((message.amount_held, &*message.currency), (100, "USD"));
    assert!((29..60).contains(&read_timestamp(message.deadline.unwrap()).since(before).as_secs()));
}

#[tokio::test]
async fn the_buyer_gets_the_canonical_bytes_however_the_seller_sent_them() {
    let market = Market::open().await;
    let canonical = r#"{"id":18446744073709551615,"name":"é","size":100}"#;
    let sent = "\u{feff}{\r\n  \"size\": 1e2,\r\n  \"n\\u0061me\": \"é\",\r\n  \"id\": 18446744073709551615\r\n}\r\n";
    let mut deflated = Vec::new();
    ZlibEncoder::new(sent.as_bytes(), Compression::fast()).read_to_end(&mut deflated).unwrap();
    let replies = [
        Reply::json(sent).status(201),
        Reply::json(deflated).header("content-encoding", "deflate"),
        Reply::chunks(sent.as_bytes().chunks(1)),
        Reply::json(gzip(sent)).header("content-encoding", "gzip"),
        Reply::chunks(gzip(sent).chunks(7)).header("content-encoding", "gzip"),
    ];
    for (index, reply) in replies.into_iter().enumerate() {
        market.seller.answer(reply);
        let purchase = market.buy(Order::new(index).expecting(Digest::of(canonical))).await;
        market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
        assert_eq!(purchase.output.unwrap(), canonical);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (market, elsewhere) = (Market::open().await, Seller::http());
    elsewhere.answer(Reply::json(REPORT));
    for status in [301, 302, 303, 307, 308] {
        market.seller.answer(Reply::json(REPORT).status(status).header("location", elsewhere.url()));
        let purchase = market.buy(Order::new(status)).await;
        market.assert_ending(&purchase, NotAcceptedAfterDispatchCommit, Money::Released).await;
    }
    assert_eq!(elsewhere.call_count(), 0);
}

#[tokio::test]
async fn a_proxy_named_in_the_environment_is_not_used() {
    let (market, proxy) = (Market::open().await, Seller::http());
    let mut command = market.node(Service::Admission).command();
    command.env("http_proxy", proxy.url()).env_remove("no_proxy").env_remove("NO_PROXY");
    market.node(Service::Admission).launch_as(command);
    market.node(Service::Admission).ready().await;
    assert_eq!((market.buy(Order::new("r1")).await.state(), proxy.call_count()), (Completed, 0));
}

#[tokio::test]
async fn a_call_is_not_sent_again_when_its_connection_breaks() {
    for market in both_protocols().await {
        let network = Proxy::to(market.seller.address());
        market.register(admission::Seller { url: network.url(), ..market.seller.listing("acme") }).await;
        // A library is most tempted to resend on a connection that it has used before.
        market.buy(Order::new("warm")).await;
        market.seller.stall();
        let id = market.begin(Order::new("r1")).await;
        market.seller.called(2).await;

        network.reset();
        market.assert_ending(&market.ended(&id).await, OutcomeUnknownAfterDispatch, Money::Released).await;
        assert_eq!(market.seller.call_count(), 2);
    }
}

#[tokio::test]
async fn a_stream_without_a_digest_is_delivered_whole_after_capture() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    market.seller.answer(Reply::chunks([r#"{"b":1, "a":2}"#, "1.0"]).cost(30));
    let purchase = market.buy(Order::new("r1").unconstrained()).await;

    let receipt = market.assert_ending(&purchase, Completed, Money::Captured(30)).await;
    assert_eq!(purchase.output.as_deref(), Some(r#"[{"a":2,"b":1},1]"#));
    assert_eq!(
        receipt.content_hash,
        Digest::of(format!("{}{}", Digest::of(r#"{"a":2,"b":1}"#), Digest::of("1")))
    );

    market.seller.answer(Reply::chunks(["1", "2"]).then_cut());
    let broken = market.buy(Order::new("r2").unconstrained()).await;
    market.assert_ending(&broken, NotAcceptedAfterDispatchCommit, Money::Released).await;
}

#[tokio::test]
async fn the_cost_in_the_last_message_of_a_stream_is_what_is_captured() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    let cases = [
        (Order::new("stream").unconstrained(), Reply::chunks(["1", "2"]).cost(90), "[1,2]"),
        (Order::new("value"), Reply::json(REPORT), REPORT),
    ];
    for (order, reply, output) in cases {
        market.seller.answer(reply.then_cost(17));
        let purchase = market.buy(order).await;
        market.assert_ending(&purchase, Completed, Money::Captured(17)).await;
        assert_eq!(purchase.output.unwrap(), output);
    }
}

#[tokio::test]
async fn a_stream_under_a_digest_is_denied_even_when_the_hashes_collide() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    market.seller.answer(Reply::chunks([REPORT]));
    let of_the_stream = Digest::of(digest_of(REPORT).to_string());
    for expected in [of_the_stream, digest_of(REPORT), digest_of(&format!("[{REPORT}]"))] {
        let purchase = market.buy(Order::new(expected).expecting(expected)).await;
        let receipt = market.assert_ending(&purchase, DeniedAfterDelivery, Money::Released).await;
        assert_eq!((receipt.content_hash, &*purchase.ending().guard), (of_the_stream, "delivery_contract"));
        assert_eq!(purchase.receipt()["metadata"]["delivery_contract"]["result"], "mismatched");
    }
}

#[tokio::test]
async fn a_call_keeps_the_seller_that_it_was_admitted_under() {
    let (market, successor) = (Market::planned(Plan::default().apart()).await, Seller::http());
    market.open_account("carol", 0).await;
    market.proxy(Service::Payments).set(Link::Cut);
    let id = market.begin(Order::new("r1")).await;
    market.proxy(Service::Payments).set(Link::Up);
    market.register(admission::Seller { payee: "carol".into(), ..successor.listing("acme") }).await;

    assert_eq!(market.ended(&id).await.state(), Completed);
    assert_eq!((market.balance("bob").await, successor.call_count()), ((100, 0), 0));
    market.buy(Order::new("r2")).await;
    assert_eq!(successor.call_count(), 1);
}

#[tokio::test]
async fn a_registration_is_checked_and_replaces_another_only_when_asked() {
    let market = Market::open().await;
    let register = async |seller| {
        market
            .admission()
            .register_seller(RegisterSellerRequest { seller: Some(seller), replace: false })
            .await
    };
    let listing = |name| market.seller.listing(name);

    assert_eq!(register(listing("acme")).await.unwrap().into_inner().seller.unwrap().currency, "USD");
    refusal(register(admission::Seller { idempotent: true, ..listing("acme") }).await, Code::AlreadyExists);
    for url in ["", "not a url", "ftp://127.0.0.1/"] {
        refusal(
            register(admission::Seller { url: url.into(), ..listing("new") }).await,
            Code::InvalidArgument,
        );
    }
    let unpaid = register(admission::Seller { payee: "nobody".into(), ..listing("new") }).await;
    assert!(unpaid.unwrap_err().message().contains("nobody"));
}
