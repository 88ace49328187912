//! Admission's RPCs. This file says who may call each; the others say what it does.

mod approvals;
mod bounties;
mod credentials;
mod deliveries;
mod door;
mod error;
mod findings;
pub mod flood;
mod grants;
mod invoke;
mod operations;
mod operators;
pub mod outputs;
mod present;
mod refunds;
mod sellers;
mod steer;
mod terms;
mod watch;

use std::sync::Arc;

pub use door::Door;
use quittance_proto::admission::v1::{admission_service_server::AdmissionService, *};
use quittance_runtime::access::{
    Caller,
    Role::{Approver, Arbiter, Backend, Holder, Operator, Seller},
};
use tonic::{Request, Response, Status};
use watch::Events;

use crate::Admission;

pub(crate) struct Api(pub Arc<Admission>);

type Result<T> = std::result::Result<T, error::Error>;

/// Implements each RPC as a check of the caller's roles and a call of its handler.
macro_rules! rpcs {
    ($($rpc:ident($request:ident) -> $response:ident, for $($role:ident)|+, by $handler:path;)+) => {
        #[tonic::async_trait]
        impl AdmissionService for Api {
            type WatchOperationsStream = Events;

            $(async fn $rpc(&self, request: Request<$request>) -> std::result::Result<Response<$response>, Status> {
                let caller = Caller::of(&request, &[$($role),+])?;
                Ok($handler(&self.0, caller, request.into_inner()).await?.into())
            })+
        }
    };
}

rpcs! {
    invoke(InvokeRequest) -> InvokeResponse, for Backend | Holder, by invoke::invoke;
    preflight(PreflightRequest) -> PreflightResponse, for Backend | Holder, by invoke::preflight;
    cancel_operation(CancelOperationRequest) -> CancelOperationResponse, for Backend | Holder | Operator, by operations::cancel;
    refund(RefundRequest) -> RefundResponse, for Backend | Operator, by refunds::refund;
    open_bounty(OpenBountyRequest) -> OpenBountyResponse, for Backend, by bounties::open;
    deliver(DeliverRequest) -> DeliverResponse, for Backend | Seller, by deliveries::deliver;

    issue_grant(IssueGrantRequest) -> IssueGrantResponse, for Backend, by grants::issue;
    get_grant(GetGrantRequest) -> GetGrantResponse, for Backend | Holder | Operator, by grants::get;
    revoke_grant(RevokeGrantRequest) -> RevokeGrantResponse, for Backend | Holder | Operator, by grants::revoke;

    list_approvals(ListApprovalsRequest) -> ListApprovalsResponse, for Approver, by approvals::list;
    decide_approval(DecideApprovalRequest) -> DecideApprovalResponse, for Approver, by approvals::decide;

    publish_listing(PublishListingRequest) -> PublishListingResponse, for Backend | Holder | Operator, by findings::publish;
    get_listing(GetListingRequest) -> GetListingResponse, for Backend | Holder | Operator, by findings::get;
    list_listings(ListListingsRequest) -> ListListingsResponse, for Backend | Holder | Operator, by findings::list;
    get_purchase(GetPurchaseRequest) -> GetPurchaseResponse, for Backend | Holder | Operator, by findings::purchase;

    get_operation(GetOperationRequest) -> GetOperationResponse, for Backend | Holder | Operator | Arbiter | Seller, by operations::get;
    wait_operation(WaitOperationRequest) -> WaitOperationResponse, for Backend | Holder | Operator | Arbiter | Seller, by operations::wait;
    list_operations(ListOperationsRequest) -> ListOperationsResponse, for Backend | Holder | Operator | Arbiter | Seller, by operations::list;
    watch_operations(WatchOperationsRequest) -> Events, for Backend | Holder | Operator | Arbiter | Seller, by watch::watch;
    get_receipt(GetReceiptRequest) -> GetReceiptResponse, for Backend | Holder | Operator | Arbiter | Seller, by operations::receipt;
    get_output(GetOutputRequest) -> GetOutputResponse, for Backend | Holder, by outputs::paid;
    read_denied_output(ReadDeniedOutputRequest) -> ReadDeniedOutputResponse, for Arbiter, by outputs::denied;

    register_seller(RegisterSellerRequest) -> RegisterSellerResponse, for Operator, by sellers::register;
    update_seller(UpdateSellerRequest) -> UpdateSellerResponse, for Operator, by sellers::update;
    remove_seller(RemoveSellerRequest) -> RemoveSellerResponse, for Operator, by sellers::remove;
    get_seller(GetSellerRequest) -> GetSellerResponse, for Backend | Operator, by sellers::get;
    list_sellers(ListSellersRequest) -> ListSellersResponse, for Backend | Operator, by sellers::list;

    get_status(GetStatusRequest) -> GetStatusResponse, for Backend | Operator, by operators::status;
    pause(PauseRequest) -> PauseResponse, for Operator, by operators::pause;
    resume(ResumeRequest) -> ResumeResponse, for Operator, by operators::resume;
    retry_operation(RetryOperationRequest) -> RetryOperationResponse, for Operator, by operators::retry;
    resolve_operation(ResolveOperationRequest) -> ResolveOperationResponse, for Operator, by operators::resolve;
    erase_payer(ErasePayerRequest) -> ErasePayerResponse, for Operator, by operators::erase;
}
