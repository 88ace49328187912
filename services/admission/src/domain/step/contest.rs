//! A bounty, from its opening until the ledger has paid or released its prize.
//!
//! A winner's run can be revoked while its payment is in doubt. So each award is stored before it is
//! tried, every takeover asks verification afresh, and the ledger's word on whom it paid is final.

use quittance_formats::{AccountId, Digest, State};

use super::{Effect, Prize, Ruling, Standing, Step};
use crate::domain::{Bounty, Conclusion, Denial, Kind, Money, Outcome, Phase, receipt};

impl Step<'_> {
    pub(super) fn open_contest(&mut self) -> Effect {
        self.operation
            .enter(&[State::ReadyToDispatch, State::CapturePending, State::DispatchCommitted], self.now);
        self.advance(Phase::Contested);
        self.commit_progress(None)
    }

    /// Keeps any setback, since the step that failed is still to be done.
    pub(super) fn reopen_contest(&mut self) -> Effect {
        self.operation.phase = Phase::Contested;
        self.commit_progress(None)
    }

    pub(super) fn on_ruling(&mut self, ruling: Ruling) -> Option<Effect> {
        let bounty = self.bounty()?;
        bounty.is_announced = true;
        Some(match ruling {
            Ruling::Undecided if bounty.awards.is_empty() => self.await_entries()?,
            Ruling::Undecided => Effect::Prize(Prize::Ask),
            Ruling::Unclaimed => self.abort(Outcome::Unclaimed),
            Ruling::Won(award) => {
                bounty.awards.retain(|earlier| *earlier != award);
                bounty.awards.push(award);
                self.operation.phase = Phase::Awarding;
                self.commit_progress(None)
            }
        })
    }

    pub(super) fn award(&self) -> Option<Effect> {
        Some(Effect::Prize(Prize::Pay(self.operation.bounty()?.awards.last()?.payee.clone())))
    }

    pub(super) fn on_unpayable(&mut self) -> Option<Effect> {
        let bounty = self.bounty()?;
        bounty.unpayable.push(bounty.awards.last()?.submission);
        self.operation.setback = None;
        Some(self.reopen_contest())
    }

    /// Whatever was last asked of it, the ledger has paid `payee`.
    pub(super) fn on_awarded(&mut self, payee: &AccountId) -> Option<Effect> {
        let bounty = self.bounty()?;
        let Some(winner) = bounty.awards.iter().rfind(|award| award.payee == *payee) else {
            return Some(self.contradiction(format!("paid the prize to {payee}")));
        };
        let run = Some(bounty.winner.insert(winner.clone()).run);
        let decision_digest =
            Some(receipt::decision_digest(self.operation.id, &Outcome::Allowed, Digest::of_null(), run));
        self.operation.enter(&[State::Finalizing], self.now);
        let conclusion = Conclusion { outcome: Outcome::Allowed, delivery: None, run, decision_digest };
        // One payee may have had several awards, so drivers must agree on the entry before it is opened.
        self.advance(Phase::Reporting(conclusion, Money::Captured(self.price())));
        Some(self.commit_progress(None))
    }

    /// The hold of a bounty that is still open has not been paid out.
    pub(super) fn on_unawarded(&mut self, standing: Standing) -> Option<Effect> {
        match (standing, &self.operation.phase) {
            (Standing::Open { .. }, Phase::Contested) => self.await_entries(),
            (Standing::Expired, _) => {
                self.operation.enter(&[State::Finalizing], self.now);
                Some(self.abort(Outcome::Denied(Denial::HoldExpired)))
            }
            _ => Some(self.contradiction("holds no prize to award".into())),
        }
    }

    fn await_entries(&mut self) -> Option<Effect> {
        let deadline = self.operation.bounty()?.deadline;
        Some(self.look_again(Some(deadline)))
    }

    fn bounty(&mut self) -> Option<&mut Bounty> {
        if let Kind::Bounty(bounty) = &mut self.operation.kind { Some(bounty) } else { None }
    }
}
