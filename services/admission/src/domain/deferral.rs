//! A call to a slow seller, which may accept it now and deliver later.

use std::{fmt, str::FromStr};

use quittance_formats::{Amount, Digest, Hex, OperationId, State, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Denial, Operation, Phase, Reply};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deferral {
    pub(super) secret: Hex<16>,
    /// Whether a crash may have hidden a 202, so that the answer to a resend proves nothing.
    pub(super) was_interrupted: bool,
    /// The delivery that was taken.
    pub first: Option<Handover>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    pub at: Timestamp,
    pub(super) gist: Gist,
}

/// As much of a delivery as tells its repeat from another one, even after the output is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Gist {
    Output(Digest, Option<Amount>),
    Unusable(Denial),
    Nothing,
}

impl Gist {
    pub fn of(reply: &Reply) -> Self {
        match reply {
            Reply::Delivered { output, cost } => Self::Output(output.digest, *cost),
            Reply::Unusable(denial) => Self::Unusable(denial.clone()),
            Reply::Accepted | Reply::Failed(_) => Self::Nothing,
        }
    }
}

/// Why a delivery is not taken, now or ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeliveryRefusal {
    #[error("the call already has another answer from its seller, and the first one stands")]
    AlreadyDelivered,
    #[error("the delivery is too late, and is not paid for: its deadline has passed, or the call has failed")]
    TooLate,
}

impl Operation {
    /// What its seller is given to deliver with, and the deadline. A call has them once it is dispatched.
    pub fn delivery_terms(&self) -> Option<(DeliveryToken, Timestamp)> {
        let token = DeliveryToken { operation: self.id, secret: self.deferral.as_ref()?.secret };
        let (_, dispatched_at) = self.history().find(|(state, _)| *state == State::DispatchCommitted)?;
        Some((token, dispatched_at + self.seller()?.delivery_window?))
    }

    pub fn deliver_by(&self) -> Option<Timestamp> {
        self.delivery_terms().map(|(_, deadline)| deadline)
    }

    pub fn handover(&self) -> Option<&Handover> {
        self.deferral.as_ref()?.first.as_ref()
    }

    pub fn awaits_delivery(&self) -> bool {
        self.phase == Phase::AwaitingDelivery
    }

    /// Whether `reply` is the delivery that was taken. If it is neither that nor refused, it has yet to be offered.
    pub fn has_taken(&self, reply: &Reply) -> Result<bool, DeliveryRefusal> {
        match (self.handover(), &self.phase) {
            (Some(first), _) if first.gist == Gist::of(reply) => Ok(true),
            (Some(_), _) => Err(DeliveryRefusal::AlreadyDelivered),
            // A quick worker's delivery can overtake the 202.
            (None, Phase::Calling { .. } | Phase::AwaitingDelivery) => Ok(false),
            (None, _) if self.has_passed(State::Finalizing) => Err(DeliveryRefusal::AlreadyDelivered),
            (None, _) => Err(DeliveryRefusal::TooLate),
        }
    }
}

/// Lets its bearer answer one attempt: `qd_`, the operation's digits, and a secret.
#[derive(Clone, Copy)]
pub struct DeliveryToken {
    pub operation: OperationId,
    secret: Hex<16>,
}

impl DeliveryToken {
    const PREFIX: &str = "qd_";

    pub fn is_for(&self, operation: &Operation) -> bool {
        // Hashes are compared, so that the time taken says nothing of the secret.
        let hash = |token: &Self| Digest::of(token.to_string());
        operation.delivery_terms().is_some_and(|(own, _)| hash(&own) == hash(self))
    }
}

impl fmt::Display for DeliveryToken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}_{}", Self::PREFIX, Hex(*self.operation.as_bytes()), self.secret)
    }
}

impl FromStr for DeliveryToken {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (digits, secret) = text.trim().strip_prefix(Self::PREFIX)?.split_once('_')?;
            let Hex(digits) = digits.parse().ok()?;
            Some(Self { operation: OperationId::from_bytes(digits), secret: secret.parse().ok()? })
        };
        read().ok_or("must be the whole token that came with the call, which starts with `qd_`")
    }
}
