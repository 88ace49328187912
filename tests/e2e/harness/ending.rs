//! The one check of an ending: the operation, its receipt, its output and the ledger all tell the same story.

use chio_core_types::receipt::{body::ChioReceipt, economics::FinancialReceiptMetadata};
use quittance_formats::{
    Digest,
    receipt::{self, Receipt, Settlement},
};
use quittance_proto::{
    admission::v1::{Decision, GetReceiptRequest, OperationState},
    payments::v1::EntryKind,
};

use super::{Client, Purchase};

/// What the payer's money did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Money {
    Untouched,
    Captured(i64),
    Prepaid(i64),
    Released,
    Expired,
}

impl Money {
    fn charged(self) -> i64 {
        if let Self::Captured(amount) | Self::Prepaid(amount) = self { amount } else { 0 }
    }

    fn entries(self) -> &'static [EntryKind] {
        match self {
            Self::Untouched => &[],
            Self::Captured(_) => &[EntryKind::Hold, EntryKind::Capture],
            Self::Prepaid(_) => &[EntryKind::Prepayment],
            Self::Released => &[EntryKind::Hold, EntryKind::Release],
            Self::Expired => &[EntryKind::Hold, EntryKind::Expiry],
        }
    }

    fn settlements(self) -> &'static [Settlement] {
        match self {
            Self::Untouched => &[Settlement::None],
            Self::Captured(_) => &[Settlement::Captured],
            Self::Prepaid(_) => &[Settlement::Prepaid],
            Self::Released => &[Settlement::Released, Settlement::ContractualZeroCharge],
            Self::Expired => &[Settlement::Expired],
        }
    }
}

impl Client {
    /// Checks one row of the table of endings, and returns the verified receipt.
    pub async fn assert_ending(&self, purchase: &Purchase, state: OperationState, money: Money) -> Receipt {
        let (operation, ending) = (&purchase.operation, purchase.ending());
        let decision = match state {
            OperationState::Completed => Decision::Allow,
            OperationState::OutcomeUnknownAfterDispatch => Decision::Incomplete,
            _ => Decision::Deny,
        };
        let told = (operation.state(), ending.decision(), ending.charged);
        assert_eq!(told, (state, decision, money.charged()), "{}: {}", operation.request_id, ending.reason);

        let receipt = self.verified_receipt(purchase).await;
        let (financial, particulars) = (&receipt.metadata.financial, &receipt.metadata.quittance);
        let (guard, reason) = (ending.guard.clone(), ending.reason.clone());
        let signed_decision = match decision {
            Decision::Allow => receipt::Decision::Allow,
            Decision::Incomplete => receipt::Decision::Incomplete { reason },
            _ => receipt::Decision::Deny { guard, reason },
        };
        assert_eq!(receipt.decision, signed_decision);
        assert_eq!(particulars.operation_id.to_string(), operation.operation_id);
        assert_eq!((particulars.state.into(), financial.cost_charged.units()), (state, money.charged()));
        assert_eq!(
            particulars.invocations_spent,
            u32::from(state != OperationState::CompensatedBeforeDispatch)
        );
        assert!(money.settlements().contains(&particulars.settlement), "{money:?}: {}", ending.receipt);

        assert_eq!(purchase.output.is_some(), decision == Decision::Allow);
        assert!(self.output(purchase.id()).await.ok() == purchase.output, "GetOutput disagrees");
        if let Some(output) = purchase.output.as_ref().filter(|_| !ending.streamed) {
            assert_eq!(receipt.content_hash, Digest::of(output));
        }

        let mut entries = self.statement(&operation.payer).await;
        entries.retain(|entry| entry.operation_id == operation.operation_id);
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.kind())), money.entries());
        let (available, held) = entries.iter().fold((0, 0), |(available, held), entry| {
            (available + entry.available_change, held + entry.held_change)
        });
        assert_eq!((available, held), (-money.charged(), 0));
        receipt
    }

    /// The receipt, which GetReceipt must repeat, and which both our verifier and Chio's must accept.
    pub async fn verified_receipt(&self, purchase: &Purchase) -> Receipt {
        let text = &purchase.ending().receipt;
        let request = GetReceiptRequest { operation_id: purchase.id().into() };
        assert_eq!(&self.admission().get_receipt(request).await.unwrap().into_inner().receipt, text);

        let theirs: ChioReceipt = serde_json::from_str(text).unwrap();
        assert!(theirs.verify_signature().unwrap() && theirs.action.verify_hash().unwrap(), "{text}");
        serde_json::from_value::<FinancialReceiptMetadata>(theirs.metadata.unwrap()["financial"].take())
            .unwrap();
        Receipt::verify(text, &self.keys().await).unwrap().1
    }
}
