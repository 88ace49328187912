//! Holds, settlements and refunds.

use std::time::Duration;

use quittance_formats::{AccountId, Amount, Currency, Split, Tenant};
use quittance_proto::{
    common::v1::Rail,
    convert,
    payments::v1::{
        self as pb, GetAccountRequest, HoldItem, HoldRefusal, HoldRequest, HoldResult, HoldState, RefundItem,
        RefundRequest, RefundResult, SettleItem, SettleRequest, SettleResult, hold_result,
        payments_service_client::PaymentsServiceClient, refund_result, settle_item::Ending, settle_result,
    },
};
use quittance_runtime::{
    batch::Batcher,
    client::{BatchedRpc, Calls, Connection, batched},
};
use tonic::{Code, Status};

use super::{PeerError, Service};
use crate::domain::{self, Event, Operation, Postponement, Prize, RefundRefusal, Refusal, Standing};

const PAYMENTS: Service = Service("payments");

type Client = PaymentsServiceClient<Connection>;

pub struct Payments {
    client: Client,
    holds: Batcher<Calls<Hold>>,
    settlements: Batcher<Calls<Settle>>,
    refunds: Batcher<Calls<Refund>>,
}

impl Payments {
    pub(super) fn new(connection: Connection) -> Self {
        let client = Client::new(connection);
        Self {
            holds: batched(Hold(client.clone())),
            settlements: batched(Settle(client.clone())),
            refunds: batched(Refund(client.clone())),
            client,
        }
    }

    pub async fn hold(
        &self,
        operation: &Operation,
        lifetime: Duration,
        trace: &str,
    ) -> Result<Standing, PeerError> {
        let request = &operation.request;
        let item = HoldItem {
            tenant: (&request.tenant).into(),
            traceparent: trace.into(),
            hold_id: operation.id.to_string(),
            payer: (&request.terms.payer).into(),
            payee: operation.payee().into(),
            amount: request.terms.price.units(),
            currency: operation.currency().into(),
            rail: Rail::from(request.terms.rail).into(),
            lifetime: Some(convert::duration(lifetime)),
            fee: operation.fee_rate().map(Into::into),
        };
        match self.holds.submit(item).await.map_err(|status| PAYMENTS.unanswered(status))?.result {
            Some(hold_result::Result::Standing(standing)) => read(standing).ok_or(PAYMENTS.unreadable()),
            Some(hold_result::Result::Pending(pending)) => Err(deferred(pending)),
            Some(hold_result::Result::Error(error)) => Err(PAYMENTS.refused(error)),
            None => Err(PAYMENTS.unreadable()),
        }
    }

    /// Captures an amount or, given none, releases. Returns how the hold ended, as asked or not.
    pub async fn settle(
        &self,
        operation: &Operation,
        capture: Option<Amount>,
        trace: &str,
    ) -> Result<Standing, PeerError> {
        let ending =
            capture.map_or(Ending::Release(pb::Release {}), |amount| Ending::Capture(amount.units()));
        self.end(operation, ending, trace).await
    }

    /// Does with a bounty's hold as `prize` says, unless it has ended, and finds out whom it paid.
    pub async fn prize(&self, operation: &Operation, prize: &Prize, trace: &str) -> Result<Event, PeerError> {
        let ending = match prize {
            Prize::Pay(winner) => Some(Ending::Award(winner.into())),
            Prize::Release => Some(Ending::Release(pb::Release {})),
            Prize::Ask => None,
        };
        if let Some(ending) = ending {
            match self.end(operation, ending, trace).await {
                Err(PeerError::Refused { error, .. }) if error.reason == "UNPAYABLE" => {
                    return Ok(Event::Unpayable);
                }
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        let message = pb::GetHoldRequest { hold_id: operation.id.to_string() };
        let rpc = |it| async { self.client.clone().get_hold(it).await };
        let hold = PAYMENTS.ask(&operation.request.tenant, message, rpc).await?.hold.unwrap_or_default();
        let event = hold.standing.and_then(read).and_then(|standing| match standing {
            Standing::Captured(_) => hold.payee.parse().ok().map(Event::Awarded),
            standing => Some(Event::Settled(standing)),
        });
        event.ok_or(PAYMENTS.unreadable())
    }

    async fn end(&self, operation: &Operation, ending: Ending, trace: &str) -> Result<Standing, PeerError> {
        let item = SettleItem {
            tenant: (&operation.request.tenant).into(),
            traceparent: trace.into(),
            hold_id: operation.id.to_string(),
            ending: Some(ending),
        };
        match self.settlements.submit(item).await.map_err(|status| PAYMENTS.unanswered(status))?.result {
            Some(settle_result::Result::Settled(standing) | settle_result::Result::Conflict(standing)) => {
                read(standing).ok_or(PAYMENTS.unreadable())
            }
            Some(settle_result::Result::Pending(pending)) => Err(deferred(pending)),
            Some(settle_result::Result::Error(error)) => Err(PAYMENTS.refused(error)),
            None => Err(PAYMENTS.unreadable()),
        }
    }

    /// Returns what went back to the payer, or why nothing ever will.
    pub async fn refund(
        &self,
        operation: &Operation,
        refund: &domain::Refund,
        trace: &str,
    ) -> Result<Result<Split, RefundRefusal>, PeerError> {
        let item = RefundItem {
            tenant: (&operation.request.tenant).into(),
            traceparent: trace.into(),
            hold_id: refund.original.to_string(),
            refund_id: operation.id.to_string(),
            amount: refund.amount.map(Amount::units),
            funding_account: (&refund.funder).into(),
        };
        let answer = self.refunds.submit(item).await.map_err(|status| PAYMENTS.unanswered(status))?;
        let result = match answer.result {
            Some(refund_result::Result::Refunded(amount)) => {
                let parts = amount.try_into().ok().zip(answer.fee_returned.try_into().ok());
                parts.map(|(amount, fee)| Ok(Split { amount, fee }))
            }
            Some(refund_result::Result::Refusal(refusal)) => read_refusal(refusal).map(Err),
            Some(refund_result::Result::Pending(pending)) => return Err(deferred(pending)),
            Some(refund_result::Result::Error(error)) => return Err(PAYMENTS.refused(error)),
            None => None,
        };
        result.ok_or(PAYMENTS.unreadable())
    }

    /// The currency of an account, if it exists.
    pub async fn currency(
        &self,
        tenant: &Tenant,
        account: &AccountId,
    ) -> Result<Option<Currency>, PeerError> {
        let message = GetAccountRequest { account_id: account.into() };
        match PAYMENTS.ask(tenant, message, |it| async { self.client.clone().get_account(it).await }).await {
            Err(PeerError::Unanswered { status, .. }) if status.code() == Code::NotFound => Ok(None),
            answer => answer?
                .account
                .unwrap_or_default()
                .currency
                .parse()
                .map(Some)
                .map_err(|_| PAYMENTS.unreadable()),
        }
    }
}

fn deferred(pb::Pending { retry_after, trouble }: pb::Pending) -> PeerError {
    let Some(Ok(retry_after)) = retry_after.map(Duration::try_from) else { return PAYMENTS.unreadable() };
    PeerError::Postponed(Postponement {
        retry_after,
        trouble: Some(trouble).filter(|cause| !cause.is_empty()),
    })
}

fn read(standing: pb::Standing) -> Option<Standing> {
    Some(match standing.state() {
        HoldState::Unspecified | HoldState::Authorizing => return None,
        HoldState::Open => Standing::Open {
            remaining: standing.remaining?.try_into().ok()?,
            least_capture: standing.least_capture.try_into().ok()?,
        },
        HoldState::Captured => Standing::Captured(standing.captured.try_into().ok()?),
        HoldState::Released => Standing::Released,
        HoldState::Expired => Standing::Expired,
        HoldState::Refused => Standing::Refused(match standing.refusal() {
            HoldRefusal::InsufficientFunds => Refusal::InsufficientFunds,
            HoldRefusal::UnknownPayer => Refusal::UnknownPayer,
            HoldRefusal::UnknownPayee => Refusal::UnknownPayee,
            HoldRefusal::CurrencyMismatch => Refusal::CurrencyMismatch,
            other => Refusal::Card(other.of_card()?),
        }),
    })
}

fn read_refusal(number: i32) -> Option<RefundRefusal> {
    Some(match number.try_into().ok()? {
        pb::RefundRefusal::Unspecified => return None,
        pb::RefundRefusal::ExceedsCapture => RefundRefusal::ExceedsCharge,
        pb::RefundRefusal::InsufficientFunds => RefundRefusal::InsufficientFunds,
        pb::RefundRefusal::UnknownFunder => RefundRefusal::UnknownFunder,
        pb::RefundRefusal::TooMany => RefundRefusal::TooMany,
        pb::RefundRefusal::RefusedByStripe => RefundRefusal::RefusedByStripe,
        pb::RefundRefusal::FeeUncovered => RefundRefusal::FeeUncovered,
    })
}

struct Hold(Client);

impl BatchedRpc for Hold {
    type Item = HoldItem;
    type Result = HoldResult;

    const NAME: &'static str = "admission.hold";

    async fn call(&self, items: Vec<HoldItem>) -> Result<Vec<HoldResult>, Status> {
        Ok(self.0.clone().hold(HoldRequest { items }).await?.into_inner().results)
    }
}

struct Settle(Client);

impl BatchedRpc for Settle {
    type Item = SettleItem;
    type Result = SettleResult;

    const NAME: &'static str = "admission.settle";

    async fn call(&self, items: Vec<SettleItem>) -> Result<Vec<SettleResult>, Status> {
        Ok(self.0.clone().settle(SettleRequest { items }).await?.into_inner().results)
    }
}

struct Refund(Client);

impl BatchedRpc for Refund {
    type Item = RefundItem;
    type Result = RefundResult;

    const NAME: &'static str = "admission.refund";

    async fn call(&self, items: Vec<RefundItem>) -> Result<Vec<RefundResult>, Status> {
        Ok(self.0.clone().refund(RefundRequest { items }).await?.into_inner().results)
    }
}
