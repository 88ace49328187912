//! The RPCs of payments, and who may call each.

mod accounts;
mod books;
mod cards;
mod convert;
mod holds;
mod transfers;

use std::collections::BTreeSet;

use books::Books;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use quittance_formats::Tenant;
use quittance_proto::payments::v1::{self as pb, payments_service_server::PaymentsService};
use quittance_runtime::{
    access::{Caller, Role, USER_HEADER},
    db::Database,
    problem::Problem,
    writer::Writer,
};
use tonic::{Request, Response, Status};

use crate::{audit, domain::PayoutResult, metrics::TRACER, store::LedgerStore};

const READERS: &[Role] = &[Role::Backend, Role::Operator];

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Api {
    pub database: Database,
    pub writer: Writer<LedgerStore>,
    /// Those that have a key for Stripe.
    pub card_tenants: BTreeSet<Tenant>,
}

#[tonic::async_trait]
impl PaymentsService for Api {
    async fn create_account(
        &self,
        request: Request<pb::CreateAccountRequest>,
    ) -> Reply<pb::CreateAccountResponse> {
        let tenant = Caller::of(&request, &[Role::Backend])?.tenant()?;
        let account = self.open_account(tenant, request.get_ref()).await?;
        Ok(pb::CreateAccountResponse { account: Some(account.into()) }.into())
    }

    async fn get_account(&self, request: Request<pb::GetAccountRequest>) -> Reply<pb::GetAccountResponse> {
        let caller = Caller::of(&request, &[Role::Backend, Role::Operator, Role::Seller, Role::Admission])?;
        caller.may_read_account(&request.get_ref().account_id)?;
        let account = self.find_account(caller.tenant()?, &request.get_ref().account_id).await?;
        Ok(pb::GetAccountResponse { account: Some(account.into()) }.into())
    }

    async fn list_accounts(
        &self,
        request: Request<pb::ListAccountsRequest>,
    ) -> Reply<pb::ListAccountsResponse> {
        let tenant = Caller::of(&request, READERS)?.tenant()?;
        Ok(self.page_of_accounts(tenant, request.get_ref()).await?.into())
    }

    async fn set_card(&self, request: Request<pb::SetCardRequest>) -> Reply<pb::SetCardResponse> {
        let tenant = Caller::of(&request, &[Role::Backend])?.tenant()?;
        let account = self.change_card(tenant, request.get_ref()).await?;
        Ok(pb::SetCardResponse { account: Some(account.into()) }.into())
    }

    async fn deposit(&self, request: Request<pb::DepositRequest>) -> Reply<pb::DepositResponse> {
        let caller = Caller::of(&request, &[Role::Backend])?;
        let entry = self.transfer(&caller, request.into_inner().into()).await?.entry;
        Ok(pb::DepositResponse { entry: Some(entry.into()) }.into())
    }

    async fn withdraw(&self, request: Request<pb::WithdrawRequest>) -> Reply<pb::WithdrawResponse> {
        let caller = Caller::of(&request, &[Role::Backend])?;
        let entry = self.transfer(&caller, request.into_inner().into()).await?.entry;
        Ok(pb::WithdrawResponse { entry: Some(entry.into()) }.into())
    }

    async fn start_payout(&self, request: Request<pb::StartPayoutRequest>) -> Reply<pb::StartPayoutResponse> {
        let caller = Caller::of(&request, &[Role::Backend])?;
        let payout = self.transfer(&caller, request.into_inner().into()).await?;
        Ok(pb::StartPayoutResponse { payout: Some(payout.into()) }.into())
    }

    async fn confirm_payout(
        &self,
        request: Request<pb::ConfirmPayoutRequest>,
    ) -> Reply<pb::ConfirmPayoutResponse> {
        let caller = Caller::of(&request, &[Role::Backend])?;
        let pb::ConfirmPayoutRequest { account_id, request_id } = request.get_ref();
        let key = (account_id.as_str(), request_id.as_str());
        let payout = self.end_payout(&caller, key, PayoutResult::Confirmed, "").await?;
        Ok(pb::ConfirmPayoutResponse { payout: Some(payout.into()) }.into())
    }

    async fn fail_payout(&self, request: Request<pb::FailPayoutRequest>) -> Reply<pb::FailPayoutResponse> {
        let caller = Caller::of(&request, &[Role::Backend])?;
        let pb::FailPayoutRequest { account_id, request_id, reason } = request.get_ref();
        let key = (account_id.as_str(), request_id.as_str());
        let payout = self.end_payout(&caller, key, PayoutResult::Failed, reason).await?;
        Ok(pb::FailPayoutResponse { payout: Some(payout.into()) }.into())
    }

    async fn get_transfer(&self, request: Request<pb::GetTransferRequest>) -> Reply<pb::GetTransferResponse> {
        let tenant = Caller::of(&request, READERS)?.tenant()?;
        let transfer = self.find_transfer(tenant, request.get_ref()).await?;
        Ok(pb::GetTransferResponse { transfer: Some(transfer.into()) }.into())
    }

    async fn list_transfers(
        &self,
        request: Request<pb::ListTransfersRequest>,
    ) -> Reply<pb::ListTransfersResponse> {
        let tenant = Caller::of(&request, READERS)?.tenant()?;
        Ok(self.page_of_transfers(tenant, request.get_ref()).await?.into())
    }

    type ReadBooksStream = BoxStream<'static, Result<pb::ReadBooksResponse, Status>>;

    async fn read_books(&self, request: Request<pb::ReadBooksRequest>) -> Reply<Self::ReadBooksStream> {
        let tenant = Caller::of(&request, READERS)?.tenant()?;
        let books = Books::close(self.clone(), tenant, request.get_ref()).await?;
        Ok(books.parts().map_err(Status::from).boxed().into())
    }

    async fn list_entries(&self, request: Request<pb::ListEntriesRequest>) -> Reply<pb::ListEntriesResponse> {
        let caller = Caller::of(&request, &[Role::Backend, Role::Operator, Role::Seller])?;
        caller.may_read_account(&request.get_ref().account_id)?;
        let mut page = self.page_of_entries(caller.tenant()?, request.get_ref()).await?;
        // References are the backend's own.
        if caller.seller().is_some() {
            page.entries.iter_mut().for_each(|entry| entry.reference.clear());
        }
        Ok(page.into())
    }

    async fn get_hold(&self, request: Request<pb::GetHoldRequest>) -> Reply<pb::GetHoldResponse> {
        let tenant = Caller::of(&request, &[Role::Backend, Role::Operator, Role::Admission])?.tenant()?;
        let hold = self.find_hold(tenant, &request.get_ref().hold_id).await?;
        Ok(pb::GetHoldResponse { hold: Some(hold.into()) }.into())
    }

    async fn list_holds(&self, request: Request<pb::ListHoldsRequest>) -> Reply<pb::ListHoldsResponse> {
        let tenant = Caller::of(&request, READERS)?.tenant()?;
        Ok(self.page_of_holds(tenant, request.get_ref()).await?.into())
    }

    async fn hold(&self, request: Request<pb::HoldRequest>) -> Reply<pb::HoldResponse> {
        Caller::of(&request, &[Role::Admission])?;
        let _spans = TRACER.batch("Hold", &request.get_ref().items, |item| &item.traceparent);
        Ok(pb::HoldResponse { results: self.place_all(&request.get_ref().items).await? }.into())
    }

    async fn settle(&self, request: Request<pb::SettleRequest>) -> Reply<pb::SettleResponse> {
        Caller::of(&request, &[Role::Admission])?;
        let _spans = TRACER.batch("Settle", &request.get_ref().items, |item| &item.traceparent);
        Ok(pb::SettleResponse { results: self.settle_all(&request.get_ref().items).await? }.into())
    }

    async fn refund(&self, request: Request<pb::RefundRequest>) -> Reply<pb::RefundResponse> {
        Caller::of(&request, &[Role::Admission])?;
        let _spans = TRACER.batch("Refund", &request.get_ref().items, |item| &item.traceparent);
        Ok(pb::RefundResponse { results: self.refund_all(&request.get_ref().items).await? }.into())
    }

    type AuditLedgerStream = BoxStream<'static, Result<pb::AuditLedgerResponse, Status>>;

    async fn audit_ledger(&self, request: Request<pb::AuditLedgerRequest>) -> Reply<Self::AuditLedgerStream> {
        let caller = Caller::of(&request, &[Role::Operator])?;
        if caller.limited_to().is_some() {
            return Err(Problem::invalid(USER_HEADER, "must be left out: an audit covers every user").into());
        }
        let parts = audit::run(self.database.clone(), caller.tenant()?);
        Ok(parts.map_ok(Into::into).map_err(Into::into).boxed().into())
    }
}
