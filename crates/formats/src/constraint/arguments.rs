//! Constraints on what a call's arguments say.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{Canonical, Pointer};

/// The arguments have one of `values` at `pointer`. With one value, that is an exact match.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OneOf {
    pub pointer: Pointer,
    pub values: Vec<Value>,
}

impl OneOf {
    /// Arguments with nothing at the pointer are refused.
    pub(super) fn admits(&self, arguments: &Canonical) -> bool {
        let is_listed = |found| self.values.iter().any(|value| Canonical::of(value) == found);
        arguments.get(&self.pointer).is_some_and(is_listed)
    }

    pub(super) fn is_within(&self, wide: &Self) -> bool {
        self.pointer == wide.pointer && self.values.iter().all(|value| wide.values.contains(value))
    }
}
