//! What a seller's own principal may read.

use quittance_proto::{
    admission::v1::{GetOperationRequest, GetReceiptRequest, ListOperationsRequest, RefundRequest, Seller},
    payments::v1::{GetAccountRequest, ListEntriesRequest},
};
use tonic::Code;

use crate::{
    audit::mismatch,
    harness::{Market, Order, refusal},
};

#[tokio::test]
async fn a_seller_reads_its_receipts_and_statement_and_nothing_of_rivals_or_buyers() {
    let market = Market::open().await;
    market.open_account("carol", 0).await;
    market.register(Seller { payee: "carol".into(), ..market.seller.listing("rival") }).await;
    let paid = market.buy(Order::new("paid").with(|call| call.reference = "order 7".into())).await;
    market.buy(mismatch("denied")).await;
    let refund =
        RefundRequest { request_id: "refund".into(), operation_id: paid.id().into(), ..Default::default() };
    market.admission().refund(refund).await.unwrap();
    let poor = market.buy(Order::new("poor").price(5000)).await;
    let rivals = market.buy(Order::new("rivals").seller("rival")).await;
    let acme = market.as_seller("acme").await;

    assert_eq!(acme.listed(ListOperationsRequest::default()).await, ["refund", "denied", "paid"]);
    assert_eq!(
        acme.listed(ListOperationsRequest { seller: "rival".into(), ..Default::default() }).await,
        [""; 0]
    );
    acme.verified_receipt(&paid).await;
    assert_eq!(acme.operation(paid.id()).await.reference, "");
    let guess = ListOperationsRequest { reference: "order 7".into(), ..Default::default() };
    refusal(acme.admission().list_operations(guess).await, Code::InvalidArgument);
    refusal(acme.output(paid.id()).await, Code::PermissionDenied);
    for hidden in [poor.id(), rivals.id()] {
        let mut admission = acme.admission();
        refusal(
            admission.get_receipt(GetReceiptRequest { operation_id: hidden.into() }).await,
            Code::NotFound,
        );
        refusal(
            admission.get_operation(GetOperationRequest { operation_id: hidden.into() }).await,
            Code::NotFound,
        );
    }
    refusal(acme.run(&rivals.ending().run_id).await, Code::NotFound);

    assert_eq!(acme.statement("bob").await, market.statement("bob").await);
    assert_eq!(acme.balance("bob").await, (0, 0));
    market.cli("account deposit bob 5 --request-id d1 --reference ours").await.succeeds();
    for (reader, reference) in [(&**market, "ours"), (&acme, "")] {
        let statement = reader.statement("bob").await;
        assert_eq!(statement.last().unwrap().reference, reference);
    }
    for account in ["alice", "carol", "clearing:USD", "nobody"] {
        let mut payments = acme.payments();
        let entries = ListEntriesRequest { account_id: account.into(), ..Default::default() };
        assert_eq!(
            refusal(payments.list_entries(entries).await, Code::PermissionDenied).reason,
            "NOT_OWN_ACCOUNT"
        );
        refusal(
            payments.get_account(GetAccountRequest { account_id: account.into() }).await,
            Code::PermissionDenied,
        );
    }

    for (options, cause) in [
        ("--role seller", "must name its `seller`"),
        ("--role seller,backend --seller acme", "no other role"),
        ("--role backend --payee bob", "only with the role seller"),
    ] {
        let ran = market.cli(&format!("principal add shop --data data {options}")).await.exits(1);
        assert!(ran.stderr.contains(cause), "{ran:?}");
    }
    let added =
        market.cli("principal add shop --data data --role seller --seller rival --payee carol --json").await;
    assert_eq!(added.succeeds().json()["payee"], "carol");
}
