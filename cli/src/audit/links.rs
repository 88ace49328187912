//! What must be true between operations: of a refund and its call, of the calls under one grant, and of a
//! recovery and its purchase.
//!
//! Each total only grows, and is compared with a counter that is read after it. So calls that are
//! under way raise no false alarm.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use quittance_formats::{
    AccountId, Digest, OperationId,
    json::Canonical,
    keys::KeySet,
    receipt::{Decision, Receipt, Seal},
};
use quittance_proto::{
    admission::v1::{
        GetGrantRequest, GetPurchaseRequest, GrantCaps, Operation, OperationState, get_grant_request,
    },
    payments::v1::Hold,
};

use super::{
    REREADS_IN_FLIGHT,
    case::{self, Case, if_found},
    report::Finding,
    rules::{Breach, has_passed},
};
use crate::client::Client;

/// What is kept of the cases seen so far. It grows with the grants and findings, not with the calls.
#[derive(Default)]
pub struct Links {
    grants: BTreeMap<String, Spending>,
    reveals: BTreeMap<Digest, Delivery>,
    /// Each with its purchase key.
    recoveries: Vec<(Digest, Delivery)>,
}

struct Spending {
    caps: GrantCaps,
    dispatches: i64,
    charged: i64,
}

struct Delivery {
    operation: OperationId,
    payer: AccountId,
    /// The receipt of the paid reveal.
    paid_by: Digest,
}

impl Links {
    /// Takes note of a case, and checks its refunds.
    pub async fn follow(
        &mut self,
        client: &Client,
        case: &Case,
        keys: &KeySet,
    ) -> anyhow::Result<Vec<Finding>> {
        let mut breaches = Vec::new();
        if let Some(operation) = &case.operation {
            self.count_spending(operation);
            let text = operation.ending.as_ref().map_or("", |ending| &ending.receipt);
            // Most receipts have neither block, and are spared a second check of their signature.
            if (operation.refund.is_some() || text.contains(r#""finding_"#))
                && let Ok((seal, receipt)) = Receipt::verify(text, keys)
            {
                self.note_finding(&seal, &receipt);
                breaches.extend(check_refund(client, &receipt).await?);
            }
        }
        if let Some(hold) = &case.hold {
            breaches.extend(check_refunds_of(client, hold).await?);
        }
        Ok(breaches.iter().map(|breach| Finding::on(case.id, breach)).collect())
    }

    fn count_spending(&mut self, operation: &Operation) {
        for caps in &operation.grants {
            let unspent = || Spending { caps: caps.clone(), dispatches: 0, charged: 0 };
            let spending = self.grants.entry(caps.grant_id.clone()).or_insert_with(unspent);
            spending.dispatches += i64::from(has_passed(operation, OperationState::DispatchCommitted));
            spending.charged =
                spending.charged.saturating_add(operation.ending.as_ref().map_or(0, |it| it.charged));
        }
    }

    fn note_finding(&mut self, seal: &Seal, receipt: &Receipt) {
        let particulars = &receipt.metadata.quittance;
        let delivery = |paid_by| Delivery {
            operation: particulars.operation_id,
            payer: particulars.payer.clone(),
            paid_by,
        };
        if let Some(reveal) = &receipt.metadata.finding_delivery
            && receipt.decision == Decision::Allow
        {
            self.reveals.insert(reveal.purchase_intent_id, delivery(seal.id));
        }
        if let Some(recovery) = &receipt.metadata.finding_recovery {
            self.recoveries.push((recovery.purchase_key, delivery(recovery.original_delivery_receipt_id)));
        }
    }

    /// Checks the totals, once every case has been followed.
    pub async fn finish(self, client: &Client) -> anyhow::Result<Vec<Finding>> {
        let (mut findings, mut recovered) = (Vec::new(), BTreeMap::<OperationId, i64>::new());
        for (key, recovery) in &self.recoveries {
            match self
                .reveals
                .get(key)
                .filter(|it| (&it.payer, it.paid_by) == (&recovery.payer, recovery.paid_by))
            {
                Some(reveal) => *recovered.entry(reveal.operation).or_default() += 1,
                None => findings.push(Finding::on(recovery.operation, &Breach::RecoveryWithoutPurchase)),
            }
        }
        for (reveal, delivered) in recovered {
            let request = GetPurchaseRequest { operation_id: reveal.to_string(), max_recoveries: 0 };
            let counted =
                if_found(client.admission().get_purchase(request).await)?.map_or(0, |it| it.recoveries);
            if delivered > counted {
                findings.push(Finding::on(reveal, &Breach::RecoveriesUncounted { delivered, counted }));
            }
        }
        let checks = stream::iter(self.grants.into_values()).map(|spending| spending.check(client));
        let mut checks = checks.buffered(REREADS_IN_FLIGHT);
        while let Some(finding) = checks.try_next().await? {
            findings.extend(finding);
        }
        Ok(findings)
    }
}

impl Spending {
    async fn check(self, client: &Client) -> anyhow::Result<Option<Finding>> {
        let Self { caps, dispatches, charged } = self;
        let request =
            GetGrantRequest { grant: Some(get_grant_request::Grant::GrantId(caps.grant_id.clone())) };
        let usage = client.admission().get_grant(request).await?.into_inner().usage.pop().unwrap_or_default();
        let is_over = |invocations, total| dispatches > invocations || charged > total;
        let breach = quittance_formats::first_that_applies([
            (is_over(caps.max_invocations, caps.max_total), Breach::GrantOverspent { dispatches, charged }),
            (is_over(usage.invocations, usage.total), Breach::BudgetUncounted { dispatches, charged }),
            (usage.revocation.is_some_and(|it| dispatches > it.invocations), Breach::UsedAfterRevocation),
        ]);
        Ok(breach.map(|breach| Finding::on(caps.grant_id, &breach)))
    }
}

/// A refund's receipt says what the ledger did, and names the receipt that its call really has.
async fn check_refund(client: &Client, receipt: &Receipt) -> anyhow::Result<Option<Breach>> {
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

async fn check_refunds_of(client: &Client, hold: &Hold) -> anyhow::Result<Vec<Breach>> {
    let mut breaches = Vec::new();
    for made in &hold.refunds {
        let refund = case::operation(client, &made.refund_id).await?.and_then(|operation| operation.refund);
        if refund.is_none_or(|refund| refund.original_operation_id != hold.hold_id) {
            breaches.push(Breach::RefundWithoutOperation(made.amount));
        }
    }
    Ok(breaches)
}
