//! Money that enters and leaves: deposits, withdrawals and payouts.

use quittance_formats::{AccountId, RequestId, Tenant};
use quittance_proto::{convert::timestamp, payments::v1 as pb};
use quittance_runtime::{
    access::Caller,
    page::Page,
    problem::{Problem, checked, optional, required},
};

use super::{Api, convert};
use crate::{
    domain::{
        Account, Command, Direction, Error, Outcome, PayoutReport, PayoutResult, Requested, SourceId,
        Transfer, TransferOrder,
    },
    store::{self, TransferFilter},
};

/// What the requests for a deposit, a withdrawal and a payout have in common.
pub(super) struct Asked {
    direction: Direction,
    request_id: String,
    account_id: String,
    amount: i64,
    reference: String,
}

macro_rules! asked_by {
    ($($request:ident => $direction:ident),+) => {$(
        impl From<pb::$request> for Asked {
            fn from(pb::$request { request_id, account_id, amount, reference }: pb::$request) -> Self {
                Self { direction: Direction::$direction, request_id, account_id, amount, reference }
            }
        }
    )+};
}

asked_by!(DepositRequest => Deposit, WithdrawRequest => Withdrawal, StartPayoutRequest => Payout);

impl Api {
    pub(super) async fn transfer(&self, caller: &Caller, asked: Asked) -> Result<Transfer, Problem> {
        let requested = Requested {
            request_id: required("request_id", &asked.request_id)?,
            by: caller.user(),
            reference: optional("reference", &asked.reference)?,
        };
        let (id, direction, amount) =
            (SourceId::generate(), asked.direction, checked("amount", asked.amount)?);
        let Account { tenant, id: account, currency, .. } =
            self.find_account(caller.tenant()?, &asked.account_id).await?;
        let order = TransferOrder { id, tenant, account, currency, direction, amount, requested };
        self.submit_transfer(Command::Transfer(order)).await
    }

    pub(super) async fn end_payout(
        &self,
        caller: &Caller,
        (account_id, request_id): (&str, &str),
        result: PayoutResult,
        reason: &str,
    ) -> Result<Transfer, Problem> {
        let report = PayoutReport { result, by: caller.user(), reason: optional("reason", reason)? };
        let request_id = required("request_id", request_id)?;
        let Account { tenant, id, currency, .. } = self.find_account(caller.tenant()?, account_id).await?;
        self.submit_transfer(Command::EndPayout { key: (tenant, id, request_id), currency, report }).await
    }

    async fn submit_transfer(&self, command: Command) -> Result<Transfer, Problem> {
        match self.writer.submit(command).await? {
            Outcome::Transfer(transfer) => Ok(*transfer),
            other => Err(convert::problem(other)),
        }
    }

    pub(super) async fn find_transfer(
        &self,
        tenant: Tenant,
        request: &pb::GetTransferRequest,
    ) -> Result<Transfer, Problem> {
        let account: AccountId = required("account_id", &request.account_id)?;
        let request_id: RequestId = required("request_id", &request.request_id)?;
        let found = self.database.get((tenant, account.clone(), request_id.clone())).await?;
        Ok(found.ok_or(Error::UnknownTransfer { account, request_id })?)
    }

    pub(super) async fn page_of_transfers(
        &self,
        tenant: Tenant,
        request: &pb::ListTransfersRequest,
    ) -> Result<pb::ListTransfersResponse, Problem> {
        let kind: pb::TransferKind = checked("kind", request.kind)?;
        let state: pb::PayoutState = checked("payout_state", request.payout_state)?;
        let specified = |number: i32| Some(i64::from(number)).filter(|number| *number != 0);
        let filter = TransferFilter {
            account: optional("account_id", &request.account_id)?,
            kind: specified(kind.into()),
            payout_state: specified(state.into()),
            reference: optional("reference", &request.reference)?,
            period: convert::period(request.from_time, request.to_time)?,
        };
        if filter.account.is_some() {
            self.find_account(tenant.clone(), &request.account_id).await?;
        }
        let page = Page::read(request.page_size, &request.page_token, ("transfers", &filter))?;
        let mut transfers = store::list_transfers(&self.database, &tenant, &filter, &page).await?;
        let next_page_token = page.finish(&mut transfers, |last| (last.entry.cause.at, last.order.id));
        Ok(pb::ListTransfersResponse {
            transfers: transfers.into_iter().map(Into::into).collect(),
            next_page_token,
        })
    }
}

impl From<Transfer> for pb::Transfer {
    fn from(transfer: Transfer) -> Self {
        let (order, ending) = (&transfer.order, transfer.ending.as_ref());
        Self {
            account_id: order.account.to_string(),
            request_id: order.requested.request_id.to_string(),
            kind: pb::TransferKind::from(order.direction).into(),
            amount: order.amount.units(),
            currency: order.currency.to_string(),
            reference: order.requested.reference.as_ref().map_or_default(String::from),
            requested_by: order.requested.by.to_string(),
            create_time: Some(timestamp(transfer.entry.cause.at)),
            payout_state: pb::PayoutState::from(&transfer).into(),
            end_time: ending.map(|(_, at)| timestamp(*at)),
            ended_by: ending.map_or_default(|(report, _)| report.by.to_string()),
            reason: ending.and_then(|(report, _)| report.reason.as_ref()).map_or_default(String::from),
        }
    }
}

impl From<Direction> for pb::TransferKind {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Deposit => Self::Deposit,
            Direction::Withdrawal => Self::Withdrawal,
            Direction::Payout => Self::Payout,
        }
    }
}

impl From<&Transfer> for pb::PayoutState {
    fn from(transfer: &Transfer) -> Self {
        match (transfer.order.direction, transfer.result()) {
            (Direction::Deposit | Direction::Withdrawal, _) => Self::Unspecified,
            (Direction::Payout, None) => Self::Pending,
            (Direction::Payout, Some(PayoutResult::Confirmed)) => Self::Confirmed,
            (Direction::Payout, Some(PayoutResult::Failed)) => Self::Failed,
        }
    }
}
