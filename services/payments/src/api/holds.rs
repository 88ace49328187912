//! Placing, settling, refunding and reading holds.

use std::time::Duration;

use quittance_formats::{OperationId, Rail, Tenant};
use quittance_proto::{
    convert::read_rail,
    payments::v1::{self as pb, hold_result, refund_result, settle_item, settle_result},
};
use quittance_runtime::{
    batch::Lost,
    db::DbError,
    page::Page,
    problem::{Problem, checked, required},
};

use super::{Api, convert};
use crate::{
    domain::{Command, Ending, Error, Hold, HoldKey, Outcome, RefundOrder, Terms},
    store,
};

impl Api {
    pub(super) async fn place_all(&self, items: &[pb::HoldItem]) -> Result<Vec<pb::HoldResult>, DbError> {
        let answer = |outcome: Result<Outcome, Problem>| {
            let result = match outcome {
                Ok(Outcome::Standing(standing)) => hold_result::Result::Standing(standing.into()),
                Ok(Outcome::Pending(postponement)) => hold_result::Result::Pending(postponement.into()),
                Ok(other) => hold_result::Result::Error(convert::problem(other).into()),
                Err(problem) => hold_result::Result::Error(problem.into()),
            };
            pb::HoldResult { result: Some(result) }
        };
        Ok(self.apply_each(items.iter().map(read_hold)).await?.into_iter().map(answer).collect())
    }

    pub(super) async fn settle_all(
        &self,
        items: &[pb::SettleItem],
    ) -> Result<Vec<pb::SettleResult>, DbError> {
        let answer = |outcome: Result<Outcome, Problem>| {
            let result = match outcome {
                Ok(Outcome::Standing(standing)) => settle_result::Result::Settled(standing.into()),
                Ok(Outcome::Conflict(standing)) => settle_result::Result::Conflict(standing.into()),
                Ok(Outcome::Pending(postponement)) => settle_result::Result::Pending(postponement.into()),
                Ok(other) => settle_result::Result::Error(convert::problem(other).into()),
                Err(problem) => settle_result::Result::Error(problem.into()),
            };
            pb::SettleResult { result: Some(result) }
        };
        Ok(self.apply_each(items.iter().map(read_settlement)).await?.into_iter().map(answer).collect())
    }

    pub(super) async fn refund_all(
        &self,
        items: &[pb::RefundItem],
    ) -> Result<Vec<pb::RefundResult>, DbError> {
        let answer = |outcome: Result<Outcome, Problem>| {
            let fee_returned =
                if let Ok(Outcome::Refund(Ok(split))) = &outcome { split.fee.units() } else { 0 };
            let result = match outcome {
                Ok(Outcome::Refund(Ok(split))) => refund_result::Result::Refunded(split.amount.units()),
                Ok(Outcome::Refund(Err(refusal))) => {
                    refund_result::Result::Refusal(pb::RefundRefusal::from(refusal).into())
                }
                Ok(Outcome::Pending(postponement)) => refund_result::Result::Pending(postponement.into()),
                Ok(other) => refund_result::Result::Error(convert::problem(other).into()),
                Err(problem) => refund_result::Result::Error(problem.into()),
            };
            pb::RefundResult { result: Some(result), fee_returned }
        };
        Ok(self.apply_each(items.iter().map(read_refund)).await?.into_iter().map(answer).collect())
    }

    /// Applies the well-formed commands, and answers every item in its place.
    ///
    /// An item's error means that it was not done. So a failure that leaves any item in doubt fails the
    /// whole call, which the caller repeats.
    async fn apply_each(
        &self,
        items: impl Iterator<Item = Result<Command, Problem>>,
    ) -> Result<Vec<Result<Outcome, Problem>>, DbError> {
        let mut commands = Vec::new();
        let readings: Vec<_> = items.map(|item| item.map(|command| commands.push(command))).collect();
        let mut outcomes = self.writer.submit_all(commands).await.into_iter();
        let answer = |reading| match reading {
            Err(malformed) => Ok(Err(malformed)),
            Ok(()) => match outcomes.next().ok_or(Lost)? {
                Err(damaged @ DbError::Rejected(_)) => Ok(Err(damaged.into())),
                outcome => outcome.map(Ok),
            },
        };
        readings.into_iter().map(answer).collect()
    }

    pub(super) async fn find_hold(&self, tenant: Tenant, hold_id: &str) -> Result<Hold, Problem> {
        let id = required("hold_id", hold_id)?;
        Ok(self.database.get((tenant, id)).await?.ok_or(Error::UnknownHold(id))?)
    }

    pub(super) async fn page_of_holds(
        &self,
        tenant: Tenant,
        request: &pb::ListHoldsRequest,
    ) -> Result<pb::ListHoldsResponse, Problem> {
        let state =
            Some(checked("state", request.state)?).filter(|state| *state != pb::HoldState::Unspecified);
        let page = Page::read(request.page_size, &request.page_token, ("holds", request.state))?;
        let mut holds = store::list_holds(&self.database, &tenant, state, &page).await?;
        let next_page_token = page.finish(&mut holds, |(id, _)| *id);
        let present = |(id, hold): (OperationId, Option<Hold>)| {
            let damaged = || pb::Hold { hold_id: id.to_string(), damaged: true, ..Default::default() };
            hold.map_or_else(damaged, Into::into)
        };
        Ok(pb::ListHoldsResponse { holds: holds.into_iter().map(present).collect(), next_page_token })
    }
}

fn read_key(tenant: &str, hold_id: &str) -> Result<HoldKey, Problem> {
    Ok((required("tenant", tenant)?, required("hold_id", hold_id)?))
}

fn read_hold(item: &pb::HoldItem) -> Result<Command, Problem> {
    let key = read_key(&item.tenant, &item.hold_id)?;
    let rail = read_rail(item.rail).map_err(|_| Problem::invalid("rail", "is not a known rail"))?;
    let terms = Terms {
        payer: required("payer", &item.payer)?,
        payee: required("payee", &item.payee)?,
        amount: checked("amount", item.amount)?,
        currency: required("currency", &item.currency)?,
        rail: rail.ok_or_else(|| Problem::missing("rail"))?,
        fee: checked("fee", item.fee.unwrap_or_default())?,
    };
    let lifetime: Duration = checked("lifetime", item.lifetime.unwrap_or_default())?;
    if terms.rail == Rail::ReversibleHold && lifetime.as_millis() == 0 {
        return Err(Problem::invalid("lifetime", "must be at least a millisecond"));
    }
    Ok(Command::Hold { key, terms, lifetime })
}

fn read_settlement(item: &pb::SettleItem) -> Result<Command, Problem> {
    let key = read_key(&item.tenant, &item.hold_id)?;
    let ending = match item.ending.clone().ok_or_else(|| Problem::missing("ending"))? {
        settle_item::Ending::Capture(amount) => Ending::Capture(checked("capture", amount)?),
        settle_item::Ending::Release(_) => Ending::Release,
        settle_item::Ending::Award(winner) => {
            return Ok(Command::Award { key, winner: required("award", &winner)? });
        }
    };
    Ok(Command::Settle { key, ending })
}

fn read_refund(item: &pb::RefundItem) -> Result<Command, Problem> {
    let order = RefundOrder {
        id: required("refund_id", &item.refund_id)?,
        amount: item.amount.map(|amount| checked("amount", amount)).transpose()?,
        funder: required("funding_account", &item.funding_account)?,
    };
    Ok(Command::Refund { key: read_key(&item.tenant, &item.hold_id)?, order })
}
