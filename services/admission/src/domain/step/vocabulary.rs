//! What the step function is told, and what it asks for.

use std::{sync::Arc, time::Duration};

use quittance_formats::{
    AccountId, Amount, Digest, RevisionId, RunId, Split, State, Timestamp, constraint::Score,
    json::Canonical, receipt::Receipt,
};

use crate::domain::{
    Approval, Award, Bounty, Denial, DisputeRead, Failure, Refund, RefundRefusal, Refusal, Seller,
};

/// An operator's settings, as far as the rules depend on them.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long a driver has for one step, beyond a seller's timeout, before it is taken for dead.
    pub lease: Duration,
    /// How much longer than its seller's timeout a hold lasts. Half of it must be left at dispatch.
    pub hold_margin: Duration,
    /// How long after its preflight a call can be made.
    pub nonce_lifetime: Duration,
    /// The longest that money may wait for a verifier or a winner.
    pub longest_hold: Duration,
    pub stuck_after_failures: u32,
}

/// What a driver does next. It reports the result as an [`Event`].
#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    /// Store the operation. A driver that is fenced stops.
    Commit(Write),
    Hold {
        lifetime: Duration,
    },
    Call {
        seller: Arc<Seller>,
        deadline: Timestamp,
    },
    Check {
        expected: Digest,
    },
    /// Have a problem's verifier judge the output, which it has already if the run `is_queued`.
    Verify {
        revision: RevisionId,
        retries: u8,
        is_queued: bool,
    },
    /// Ask who has won.
    Judge(Box<Bounty>),
    Prize(Prize),
    Report(Report),
    Capture(Amount),
    Release,
    Refund(Arc<Refund>),
    Sign(Box<Receipt>),
}

/// What to ask of a bounty's hold. The answer is `Awarded` if the ledger has paid anyone, now or before.
#[derive(Clone, Debug)]
pub enum Prize {
    Pay(AccountId),
    Release,
    Ask,
}

/// What verification must hear before it shows a buyer the work.
#[derive(Clone, Debug)]
pub enum Report {
    Paid,
    Closed(Box<Bounty>),
}

/// What is stored with an operation. After `Park`, `End` or `Note`, its driver stops.
#[derive(Clone, Debug)]
pub enum Write {
    Progress {
        lease: Duration,
        output: Option<Canonical>,
    },
    /// Progress that reserves an approved call's budget. The books answer with how that went.
    Authorize {
        lease: Duration,
    },
    /// Progress towards the seller, which the books turn into a refusal if the grant is revoked.
    Guarded {
        lease: Duration,
    },
    Park {
        delay: Duration,
    },
    End {
        receipt: Canonical,
    },
    /// An addition to the record of an operation that has ended.
    Note,
}

#[derive(Clone, Debug, strum::IntoStaticStr)]
pub enum Event {
    /// The operation was admitted, or its progress was stored, by this driver.
    Committed,
    /// A driver takes over a stored operation.
    Resumed,
    Decided(Approval),
    /// The caller has presented the nonce from its preflight.
    Executed,
    Cancelled,
    Held(Standing),
    Replied(Reply),
    /// A slow seller has answered through `Deliver`.
    Delivered(Reply),
    Checked(Verdict),
    /// The run is durable, and has not finished.
    Pending,
    Ruled(Ruling),
    Awarded(AccountId),
    /// The winner has no account that could take the prize.
    Unpayable,
    Reported,
    Revoked(RunId),
    /// How the hold ended, which may not be as it was asked to.
    Settled(Standing),
    /// What went back to the payer, or why nothing ever will.
    Refunded(Result<Split, RefundRefusal>),
    /// A hold, a settlement or a refund waits for a card network.
    Postponed(Postponement),
    Signed(Canonical),
    /// The effect may or may not have happened.
    Faltered(String),
    /// The other service refused the effect, and would again.
    Contradicted(String),
    /// An operator wants a stuck operation ended.
    GivenUp,
    /// An arbiter wants the denied output.
    Disputed(DisputeRead),
}

#[derive(Clone, Debug)]
pub struct Postponement {
    pub retry_after: Duration,
    /// Present once a person should look.
    pub trouble: Option<String>,
}

/// A hold, as payments reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Open { remaining: Duration, least_capture: Amount },
    Captured(Amount),
    Released,
    Expired,
    Refused(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunResult {
    Verified,
    Refuted,
    Inconclusive,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub run: RunId,
    pub result: RunResult,
    pub observed: Digest,
    pub score: Option<Score>,
}

/// Where a bounty stands, going by the runs that stand now.
#[derive(Clone, Debug)]
pub enum Ruling {
    Undecided,
    Won(Award),
    Unclaimed,
}

/// How a call to a seller went.
#[derive(Clone, Debug)]
pub enum Reply {
    Delivered {
        output: Output,
        cost: Option<Amount>,
    },
    /// It answered with something that cannot be stored or hashed.
    Unusable(Denial),
    /// It will deliver later.
    Accepted,
    Failed(Failure),
}

/// A seller's output after transforms.
#[derive(Clone, Debug)]
pub struct Output {
    /// What the buyer would get: the value, or the array of a stream's chunks.
    pub content: Canonical,
    pub digest: Digest,
    pub is_stream: bool,
}

impl Output {
    pub fn value(content: Canonical) -> Self {
        Self { digest: content.digest(), content, is_stream: false }
    }

    pub fn stream(chunks: &[Canonical]) -> Self {
        let digest = Digest::of_stream(chunks.iter().map(Canonical::digest));
        Self { content: Canonical::array(chunks), digest, is_stream: true }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("an operation in the state `{state}` cannot take the event `{event}`")]
pub struct IllegalEvent {
    pub state: State,
    pub event: &'static str,
}
