//! The API's manners: waiting, paging, filters, health and reflection.

use std::time::Duration;

use futures::stream;
use quittance_proto::admission::v1::{
    GetOperationRequest, GetReceiptRequest, ListOperationsRequest, ListSellersRequest, OperationState::*,
};
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::harness::{Deployment, Market, Money, Order, Service, refusal};

#[tokio::test]
async fn a_call_goes_on_after_its_wait_is_over_or_its_caller_has_hung_up() {
    let market = Market::open().await;
    market.seller.stall();
    tokio::select! {
        answer = market.buy(Order::new("hung-up")) => panic!("{answer:?}"),
        () = market.seller.called(1) => {}
    }
    let open = market.buy(Order::new("impatient").wait(Duration::from_millis(50))).await;
    assert_eq!((&open.operation.ending, &open.output), (&None, &None));
    let too_early =
        market.admission().get_receipt(GetReceiptRequest { operation_id: open.id().into() }).await;
    refusal(too_early, Code::FailedPrecondition);

    market.seller.proceed();
    market.assert_ending(&market.ended(open.id()).await, Completed, Money::Captured(100)).await;
    market.idle().await;
    assert_eq!(market.balance("bob").await, (200, 0));
}

/// The request ids of every page, two at a time.
async fn page_through(market: &Market, filter: ListOperationsRequest) -> Vec<String> {
    let (mut request, mut found) = (ListOperationsRequest { page_size: 2, ..filter }, Vec::new());
    loop {
        let page = market.admission().list_operations(request.clone()).await.unwrap().into_inner();
        assert!(page.operations.len() <= 2);
        found.extend(page.operations.into_iter().map(|operation| operation.request_id));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return found;
        }
    }
}

#[tokio::test]
async fn operations_are_paged_newest_first_under_each_filter() {
    let market = Market::open().await;
    market.open_account("carol", 100).await;
    market.register(market.seller.listing("other")).await;
    let carols = |id| Order::new(id).payer("carol");
    for order in [Order::new("a"), carols("b"), Order::new("c").seller("other"), carols("d"), Order::new("e")]
    {
        market.buy(order).await;
    }

    let all = ListOperationsRequest::default;
    let cases: [(_, &[&str]); 7] = [
        (all(), &["e", "d", "c", "b", "a"]),
        (ListOperationsRequest { payer: "alice".into(), ..all() }, &["e", "c", "a"]),
        (ListOperationsRequest { seller: "acme".into(), ..all() }, &["e", "d", "b", "a"]),
        (ListOperationsRequest { state: CompensatedBeforeDispatch.into(), ..all() }, &["d"]),
        (ListOperationsRequest { state: Completed.into(), payer: "carol".into(), ..all() }, &["b"]),
        (ListOperationsRequest { request_id: "c".into(), ..all() }, &["c"]),
        (ListOperationsRequest { stuck: true, ..all() }, &[]),
    ];
    for (filter, expected) in cases {
        assert_eq!(page_through(&market, filter.clone()).await, expected, "{filter:?}");
    }

    let list = async |request| market.admission().list_operations(request).await;
    let page_token =
        list(ListOperationsRequest { page_size: 1, ..all() }).await.unwrap().into_inner().next_page_token;
    let malformed = [
        ListOperationsRequest { page_token, payer: "carol".into(), ..all() },
        ListOperationsRequest { page_token: "made-up".into(), ..all() },
        ListOperationsRequest { page_size: -1, ..all() },
        ListOperationsRequest { state: 99, ..all() },
    ];
    for request in malformed {
        refusal(list(request).await, Code::InvalidArgument);
    }
}

#[tokio::test]
async fn sellers_are_paged_by_id() {
    let market = Market::open().await;
    for name in ["zenith", "Beta"] {
        market.register(market.seller.listing(name)).await;
    }
    let page = async |page_token| {
        let request = ListSellersRequest { page_size: 2, page_token, payee: "bob".into() };
        let page = market.admission().list_sellers(request).await.unwrap().into_inner();
        (Vec::from_iter(page.sellers.into_iter().map(|seller| seller.seller_id)), page.next_page_token)
    };
    let (first, token) = page(String::new()).await;
    assert_eq!(first, ["Beta", "acme"]);
    assert_eq!(page(token).await, (vec!["zenith".into()], String::new()));
}

#[tokio::test]
async fn a_malformed_id_is_told_from_an_unknown_one() {
    let deployment = Deployment::up().await;
    let get = async |id: &str| {
        deployment.admission().get_operation(GetOperationRequest { operation_id: id.into() }).await
    };
    assert_eq!(refusal(get("r1").await, Code::InvalidArgument).metadata["field"], "operation_id");
    refusal(get(&format!("op_{:032}", 1)).await, Code::NotFound);
}

/// The services that one version of reflection lists.
macro_rules! reflected {
    ($version:ident, $transport:expr) => {{
        use tonic_reflection::pb::$version::{
            ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
            server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
        };
        let message_request = Some(MessageRequest::ListServices(String::new()));
        let requests = stream::iter([ServerReflectionRequest { host: String::new(), message_request }]);
        let answers = ServerReflectionClient::new($transport).server_reflection_info(requests).await;
        match answers.unwrap().into_inner().message().await.unwrap().unwrap().message_response {
            Some(MessageResponse::ListServicesResponse(list)) => {
                Vec::from_iter(list.service.into_iter().map(|it| it.name))
            }
            other => panic!("{other:?}"),
        }
    }};
}

#[tokio::test]
async fn every_server_has_health_and_reflection_for_anyone() {
    let deployment = Deployment::up().await;
    for service in Service::ALL {
        let transport = || deployment.anonymous().transport(service);
        let name = format!("quittance.{}.v1.{service:?}Service", service.name());
        assert!(reflected!(v1, transport()).contains(&name));
        assert!(reflected!(v1alpha, transport()).contains(&name));
        let health = HealthClient::new(transport()).check(HealthCheckRequest { service: name }).await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
    }
}
