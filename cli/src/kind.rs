//! The kinds of id that users copy from one command to the next.

use std::any::TypeId;

use quittance_formats::{BountyId, Id, IdKind, OperationId, RevisionId, RunId, SubmissionId};
use quittance_verification::domain::ids::ImplementationId;

pub struct Kind {
    pub type_id: TypeId,
    pub prefix: &'static str,
    pub noun: &'static str,
    /// The command that prints such ids.
    pub source: &'static str,
}

pub const KINDS: [Kind; 6] = [
    kind(None::<OperationId>, "operation", "operation list"),
    kind(None::<RunId>, "run", "run list"),
    kind(None::<RevisionId>, "problem revision", "problem list"),
    kind(None::<SubmissionId>, "submission", "submission list"),
    kind(None::<BountyId>, "bounty", "bounty list"),
    kind(None::<ImplementationId>, "implementation", "problem show"),
];

const fn kind<K: IdKind + 'static>(_: Option<Id<K>>, noun: &'static str, source: &'static str) -> Kind {
    Kind { type_id: TypeId::of::<Id<K>>(), prefix: K::PREFIX, noun, source }
}

impl Kind {
    pub fn where_to_look(&self) -> String {
        format!("`quittance {}` shows each {}'s id", self.source, self.noun)
    }
}
