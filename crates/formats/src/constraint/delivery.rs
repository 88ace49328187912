//! Which sets of constraints can be enforced on an output.

use serde::{Deserialize, Serialize};

use super::{Constraint, OUTPUT_DIGEST_TAG, VERIFIED_RUN_TAG};
use crate::{Digest, Rail, finding::SettlementRail};

pub const UNSUPPORTED_CARRIER_URN: &str = "urn:chio:error:kernel:delivery-contract-unsupported-carrier";
pub const DIGEST_MISMATCH_URN: &str = "urn:chio:error:kernel:delivery-contract-digest-mismatch";

/// Why constraints that parse cannot be enforced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Unenforceable {
    #[error(
        "{UNSUPPORTED_CARRIER_URN}: a delivery constraint needs a rail that can release, and `prepaid_final` cannot"
    )]
    FinalRail,
    #[error("{UNSUPPORTED_CARRIER_URN}: a request that must prepay cannot carry a delivery constraint")]
    MustPrepay,
    #[error("{UNSUPPORTED_CARRIER_URN}: a preflight has no output, so it cannot carry a delivery constraint")]
    Preflight,
    #[error(
        "{UNSUPPORTED_CARRIER_URN}: `{OUTPUT_DIGEST_TAG}` or `{VERIFIED_RUN_TAG}` is carried as a `custom` constraint"
    )]
    Downgraded,
    #[error("{UNSUPPORTED_CARRIER_URN}: the digest of `null` stands for no output, and cannot be expected")]
    NullDigest,
    #[error("{UNSUPPORTED_CARRIER_URN}: a grant can expect only one digest")]
    SeveralDigests,
    #[error("{UNSUPPORTED_CARRIER_URN}: a grant can name only one problem revision")]
    SeveralRevisions,
    #[error("{UNSUPPORTED_CARRIER_URN}: a grant can carry only one purchase or recovery marker")]
    SeveralMarkers,
    #[error("{UNSUPPORTED_CARRIER_URN}: a purchase or recovery marker needs its finding's digest beside it")]
    MarkerWithoutDigest,
    #[error("{UNSUPPORTED_CARRIER_URN}: a purchase settles only on the rail `local_reversible_hold`")]
    ForeignSettlement,
    #[error("`custom` constraints are not enforced, so a grant that has one allows nothing")]
    Custom,
}

/// Whether a digest or a revision hides in a `custom` constraint, where it would bind nothing.
pub fn is_downgraded(constraints: &[Constraint]) -> bool {
    constraints.iter().any(|each| matches!(each, Constraint::Custom(key, _) if key == OUTPUT_DIGEST_TAG || key == VERIFIED_RUN_TAG))
}

/// The digest, if any, that `constraints` demand of an output paid for on `rail`.
pub fn expected_digest(
    constraints: &[Constraint],
    rail: Rail,
    must_prepay: bool,
) -> Result<Option<Digest>, Unenforceable> {
    let mut digests = constraints
        .iter()
        .filter_map(|each| if let Constraint::OutputDigestSha256(it) = each { Some(*it) } else { None });
    let digest = digests.next();
    let mut purchases = constraints.iter().filter_map(Constraint::purchase);
    let markers = purchases.clone().count() + constraints.iter().filter_map(Constraint::recovery).count();
    let revisions = constraints.iter().filter_map(Constraint::verified_run).count();
    let may_release = digest.is_some() || revisions > 0;
    let obstacles = [
        (is_downgraded(constraints), Unenforceable::Downgraded),
        (constraints.iter().any(|each| matches!(each, Constraint::Custom(..))), Unenforceable::Custom),
        (digests.next().is_some(), Unenforceable::SeveralDigests),
        (revisions > 1, Unenforceable::SeveralRevisions),
        (markers > 1, Unenforceable::SeveralMarkers),
        (markers > 0 && digest.is_none(), Unenforceable::MarkerWithoutDigest),
        (purchases.any(|it| it.settlement != SettlementRail::LOCAL), Unenforceable::ForeignSettlement),
        (digest.is_some_and(|digest| digest == Digest::of_null()), Unenforceable::NullDigest),
        (may_release && must_prepay, Unenforceable::MustPrepay),
        (may_release && rail == Rail::PrepaidFinal, Unenforceable::FinalRail),
    ];
    crate::first_that_applies(obstacles).map_or(Ok(digest), Err)
}
