//! The RPCs of payments, and who may call each.

mod accounts;
mod convert;
mod holds;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use quittance_proto::payments::v1::{self as pb, payments_service_server::PaymentsService};
use quittance_runtime::{
    access::{Caller, Role, USER_HEADER},
    db::Database,
    problem::Problem,
    writer::Writer,
};
use tonic::{Request, Response, Status};

use crate::{audit, domain::Direction, metrics::TRACER, store::LedgerStore};

const READERS: &[Role] = &[Role::Backend, Role::Operator];

type Reply<T> = Result<Response<T>, Status>;

pub struct Api {
    pub database: Database,
    pub writer: Writer<LedgerStore>,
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
        let tenant = Caller::of(&request, &[Role::Backend, Role::Operator, Role::Admission])?.tenant()?;
        let account = self.find_account(tenant, &request.get_ref().account_id).await?;
        Ok(pb::GetAccountResponse { account: Some(account.into()) }.into())
    }

    async fn list_accounts(
        &self,
        request: Request<pb::ListAccountsRequest>,
    ) -> Reply<pb::ListAccountsResponse> {
        let tenant = Caller::of(&request, READERS)?.tenant()?;
        Ok(self.page_of_accounts(tenant, request.get_ref()).await?.into())
    }

    async fn deposit(&self, request: Request<pb::DepositRequest>) -> Reply<pb::DepositResponse> {
        let caller = Caller::of(&request, &[Role::Backend])?;
        let pb::DepositRequest { request_id, account_id, amount } = request.get_ref();
        let entry = self.transfer(&caller, Direction::Deposit, request_id, account_id, *amount).await?;
        Ok(pb::DepositResponse { entry: Some(entry.into()) }.into())
    }

    async fn withdraw(&self, request: Request<pb::WithdrawRequest>) -> Reply<pb::WithdrawResponse> {
        let caller = Caller::of(&request, &[Role::Backend])?;
        let pb::WithdrawRequest { request_id, account_id, amount } = request.get_ref();
        let entry = self.transfer(&caller, Direction::Withdrawal, request_id, account_id, *amount).await?;
        Ok(pb::WithdrawResponse { entry: Some(entry.into()) }.into())
    }

    async fn list_entries(&self, request: Request<pb::ListEntriesRequest>) -> Reply<pb::ListEntriesResponse> {
        let tenant = Caller::of(&request, READERS)?.tenant()?;
        Ok(self.page_of_entries(tenant, request.get_ref()).await?.into())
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
