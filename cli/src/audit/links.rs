//! What must be true between operations: of a refund and its call, of the calls under one grant, and of a
//! recovery and its purchase.
//!
//! Each total only grows, and is compared with a counter that is read after it. So calls that are
//! under way raise no false alarm.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use quittance_formats::{
    AccountId, Digest, OperationId,
    json::Canonical,
    keys::KeySet,
    receipt::{Decision, Receipt, Seal},
};
use quittance_proto::{
    admission::v1::{GetGrantRequest, GetPurchaseRequest, Operation, OperationState, get_grant_request},
    payments::v1::Hold,
};
use serde::{Deserialize, Serialize};

use super::{
    REREADS_IN_FLIGHT,
    case::{self, Case, if_found},
    report::Finding,
    rules::{Breach, has_passed},
    totals::{Total, Totals},
    unless_damaged,
};
use crate::client::Client;

/// What is kept of the cases seen so far.
#[derive(Default)]
pub struct Links {
    grants: Totals<Spending>,
    purchases: Totals<Purchase>,
}

/// The receipt of an operation that refers to another: a refund, a reveal or a recovery.
pub fn linking_receipt(operation: &Operation, keys: &KeySet) -> Option<(Seal, Receipt)> {
    let text = &operation.ending.as_ref()?.receipt;
    // Most receipts have neither block, and are spared a second check of their signature.
    let may_link = operation.refund.is_some() || text.contains(r#""finding_"#);
    may_link.then(|| Receipt::verify(text, keys).ok())?
}

impl Links {
    pub fn count_spending(&mut self, operation: &Operation) -> anyhow::Result<()> {
        operation.grants.iter().try_for_each(|caps| {
            let spending = Spending {
                max_invocations: caps.max_invocations,
                max_total: caps.max_total,
                dispatches: has_passed(operation, OperationState::DispatchCommitted).into(),
                charged: operation.ending.as_ref().map_or(0, |ending| ending.charged),
            };
            self.grants.add(&caps.grant_id, &spending)
        })
    }

    pub fn note_finding(&mut self, seal: &Seal, receipt: &Receipt) -> anyhow::Result<()> {
        let particulars = &receipt.metadata.quittance;
        let delivery = |paid_by| Delivery {
            operation: particulars.operation_id,
            payer: particulars.payer.clone(),
            paid_by,
        };
        if let Some(reveal) = &receipt.metadata.finding_delivery
            && receipt.decision == Decision::Allow
        {
            let purchase = Purchase { reveal: Some(delivery(seal.id)), recoveries: Vec::new() };
            self.purchases.add(&reveal.purchase_intent_id.to_string(), &purchase)?;
        }
        if let Some(recovery) = &receipt.metadata.finding_recovery {
            let recoveries = vec![delivery(recovery.original_delivery_receipt_id)];
            self.purchases.add(&recovery.purchase_key.to_string(), &Purchase { reveal: None, recoveries })?;
        }
        Ok(())
    }

    /// Checks the totals, once every case has been seen. Each item is the findings on one of them.
    pub fn finish(self, client: &Client) -> anyhow::Result<impl Stream<Item = anyhow::Result<Vec<Finding>>>> {
        let purchases = stream::iter(self.purchases.finish()?).map_ok(|(_, purchase)| purchase.check(client));
        let grants = stream::iter(self.grants.finish()?).map_ok(async |(grant_id, spending)| {
            unless_damaged(&grant_id, spending.check(client, &grant_id).await.map(Vec::from_iter))
        });
        Ok(purchases.try_buffered(REREADS_IN_FLIGHT).chain(grants.try_buffered(REREADS_IN_FLIGHT)))
    }
}

#[derive(Serialize, Deserialize)]
struct Purchase {
    reveal: Option<Delivery>,
    recoveries: Vec<Delivery>,
}

#[derive(Serialize, Deserialize)]
struct Delivery {
    operation: OperationId,
    payer: AccountId,
    /// The receipt of the paid reveal.
    paid_by: Digest,
}

impl Total for Purchase {
    fn and(mut self, later: Self) -> Self {
        self.recoveries.extend(later.recoveries);
        Self { reveal: later.reveal.or(self.reveal), ..self }
    }
}

impl Purchase {
    async fn check(self, client: &Client) -> anyhow::Result<Vec<Finding>> {
        let Self { reveal, recoveries } = self;
        let (paid, unpaid): (Vec<_>, Vec<_>) = recoveries.iter().partition(|recovery| {
            reveal.as_ref().is_some_and(|it| (&it.payer, it.paid_by) == (&recovery.payer, recovery.paid_by))
        });
        let stray = |recovery: &Delivery| Finding::on(recovery.operation, &Breach::RecoveryWithoutPurchase);
        let mut findings = Vec::from_iter(unpaid.into_iter().map(stray));
        if let Some(reveal) = reveal.filter(|_| !paid.is_empty()) {
            let checked = check_recoveries(client, reveal.operation, paid.len().try_into()?).await;
            findings.extend(unless_damaged(reveal.operation, checked.map(Vec::from_iter))?);
        }
        Ok(findings)
    }
}

async fn check_recoveries(
    client: &Client,
    reveal: OperationId,
    delivered: i64,
) -> anyhow::Result<Option<Breach>> {
    let request = GetPurchaseRequest { operation_id: reveal.to_string(), max_recoveries: 0 };
    let counted = if_found(client.admission().get_purchase(request).await)?.map_or(0, |it| it.recoveries);
    Ok((delivered > counted).then_some(Breach::RecoveriesUncounted { delivered, counted }))
}

#[derive(Serialize, Deserialize)]
struct Spending {
    max_invocations: i64,
    max_total: i64,
    dispatches: i64,
    charged: i64,
}

impl Total for Spending {
    fn and(self, later: Self) -> Self {
        let dispatches = self.dispatches.saturating_add(later.dispatches);
        Self { dispatches, charged: self.charged.saturating_add(later.charged), ..self }
    }
}

impl Spending {
    async fn check(self, client: &Client, grant_id: &str) -> anyhow::Result<Option<Breach>> {
        let Self { max_invocations, max_total, dispatches, charged } = self;
        let request = GetGrantRequest { grant: Some(get_grant_request::Grant::GrantId(grant_id.into())) };
        let usage = client.admission().get_grant(request).await?.into_inner().usage.pop().unwrap_or_default();
        let is_over = |invocations, total| dispatches > invocations || charged > total;
        Ok(quittance_formats::first_that_applies([
            (is_over(max_invocations, max_total), Breach::GrantOverspent { dispatches, charged }),
            (is_over(usage.invocations, usage.total), Breach::BudgetUncounted { dispatches, charged }),
            (usage.revocation.is_some_and(|it| dispatches > it.invocations), Breach::UsedAfterRevocation),
        ]))
    }
}

/// A refund's receipt says what the ledger did, and names the receipt that its call really has.
pub async fn check_refund(client: &Client, receipt: &Receipt) -> anyhow::Result<Option<Breach>> {
    let particulars = &receipt.metadata.quittance;
    let Some(refund) = &particulars.refund else { return Ok(None) };
    let original = Case::read_at_rest(client, refund.original_operation_id).await?;

    let mut made = original.hold.iter().flat_map(|hold| &hold.refunds);
    let made = made.find(|made| made.refund_id == particulars.operation_id.to_string());
    let (signed, ledger) = (refund.amount.units(), made.map_or(0, |made| made.amount));
    if signed != ledger || made.is_some_and(|made| made.funding_account != refund.funded_by.as_str()) {
        return Ok(Some(Breach::RefundDiffers { signed, ledger }));
    }
    let (signed, ledger) =
        (refund.fee_returned.unwrap_or_default().units(), made.map_or(0, |made| made.fee_returned));
    if signed != ledger {
        return Ok(Some(Breach::FeeDiffers { signed, ledger }));
    }
    let ending = original.operation.and_then(|operation| operation.ending);
    let seal = ending.and_then(|ending| Seal::of(&Canonical::from_stored(ending.receipt)).ok());
    Ok((seal.map(|seal| seal.id) != Some(refund.original_receipt_id)).then_some(Breach::OriginalDiffers))
}

pub async fn check_refunds_of(client: &Client, hold: &Hold) -> anyhow::Result<Vec<Breach>> {
    let mut breaches = Vec::new();
    for made in &hold.refunds {
        let refund = case::operation(client, &made.refund_id).await?.and_then(|operation| operation.refund);
        if refund.is_none_or(|refund| refund.original_operation_id != hold.hold_id) {
            breaches.push(Breach::RefundWithoutOperation(made.amount));
        }
    }
    Ok(breaches)
}
