//! The journal of one card payment: what is wanted of Stripe, what was last sent, and what Stripe has said.
//!
//! Each request is stored before it is sent. One whose result is not known for sure is followed by a read,
//! and is sent again only if the read shows that it is still needed.

use std::time::Duration;

use quittance_formats::{Amount, CardRefusal, OperationId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Ask, Card, Reply, Request, StripeId, limits,
    wire::{RefundStatus, Status},
};
use crate::domain::{Ending, HoldKey, HoldState, Refusal, Terms};

/// A card that is not authorized by then is given up, so that an outage builds a bounded backlog.
const AUTHORIZATION_PATIENCE: Duration = Duration::from_mins(5);
/// A wait is worth a person's notice once it is this long, or has used up this many idempotency keys.
const TROUBLE_AFTER: Duration = Duration::from_mins(1);
const TROUBLE_AFTER_ATTEMPTS: u32 = 5;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payment {
    pub card: Card,
    pub intent: Option<StripeId>,
    /// What last went wrong, in our words and Stripe's codes.
    pub last_error: Option<String>,
    /// When a worker should next take it up: a lease, a backoff or the authorization's expiry.
    pub due_at: Option<Timestamp>,
    /// What Stripe last said of the intent.
    reported: Option<Status>,
    goal: Goal,
    /// When the goal was set.
    since: Timestamp,
    /// How many idempotency keys the goal has used up.
    attempt: u32,
    /// Whether Stripe may have done something that it has not told us.
    is_in_doubt: bool,
    /// The request that is out.
    sent: Option<Ask>,
    /// Counts the requests, so that only the reply to the latest is heard.
    turn: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Goal {
    /// An authorization that lasts this long.
    Authorize(Duration),
    /// Nothing is wanted of an authorization yet. It is read when it should have expired.
    Keep,
    Capture(Amount),
    /// The hold takes this state once Stripe holds nothing.
    Cancel(HoldState),
    Refund(OperationId, Amount),
    Done,
}

/// What the ledger must do to mirror Stripe.
#[derive(Clone, Copy)]
pub(in crate::domain) enum Movement {
    Open { until: Timestamp },
    End(HoldState),
    UndoRefund,
}

/// A request that is in the journal, and may now be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub turn: u32,
    pub request: Request,
}

/// What came of a [`Job`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub turn: u32,
    pub reply: Reply,
}

/// The answer to a command that waits for Stripe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Postponement {
    pub retry_after: Duration,
    /// Present once a person should look.
    pub trouble: Option<String>,
}

impl Payment {
    /// Starts a payment, unless no card could make it.
    pub(in crate::domain) fn begin(
        card: Card,
        terms: &Terms,
        lifetime: Duration,
        now: Timestamp,
    ) -> Result<Self, CardRefusal> {
        let payment = Self {
            card,
            intent: None,
            last_error: None,
            due_at: Some(now),
            reported: None,
            goal: Goal::Authorize(lifetime),
            since: now,
            attempt: 0,
            is_in_doubt: false,
            sent: None,
            turn: 0,
        };
        limits::refusal(terms, lifetime).map_or(Ok(payment), Err)
    }

    /// Present while something is wanted of Stripe.
    pub(in crate::domain) fn postponement(&self, now: Timestamp) -> Option<Postponement> {
        let is_troubled = now.since(self.since) >= TROUBLE_AFTER || self.attempt >= TROUBLE_AFTER_ATTEMPTS;
        let cause = self.last_error.as_deref().unwrap_or(
            "no reply from Stripe yet; see that payments has this tenant's `[stripe]` settings, and its rate",
        );
        let postponement =
            Postponement { retry_after: self.pause(now), trouble: is_troubled.then(|| cause.into()) };
        (!matches!(self.goal, Goal::Keep | Goal::Done)).then_some(postponement)
    }

    /// The refund that the ledger has made and Stripe has not.
    pub fn refund_under_way(&self) -> Option<OperationId> {
        if let Goal::Refund(id, _) = self.goal { Some(id) } else { None }
    }

    /// Whether what Stripe has said bears out a hold's `state`.
    pub(in crate::domain) fn bears_out(&self, state: HoldState) -> bool {
        match (state, self.reported) {
            (_, Some(Status::Succeeded(received))) => state == HoldState::Captured(received),
            (HoldState::Captured(amount), _) if !amount.is_zero() => false,
            (HoldState::Authorizing | HoldState::Open, reported) => {
                reported != Some(Status::Canceled) && self.due_at.is_some()
            }
            (_, reported) => reported == Some(Status::Canceled) || self.intent.is_none(),
        }
    }

    /// The first ending stands, except that a release overtakes a capture that Stripe has not made.
    pub(in crate::domain) fn settle(&mut self, ending: Ending, now: Timestamp) -> Option<Movement> {
        match (self.goal, ending) {
            (Goal::Keep, Ending::Capture(amount)) if !amount.is_zero() => {
                self.pursue(Goal::Capture(amount), now);
                None
            }
            (Goal::Keep, _) | (Goal::Authorize(_) | Goal::Capture(_), Ending::Release) => {
                self.cancel(ending.into(), now)
            }
            _ => None,
        }
    }

    pub(in crate::domain) fn refund(&mut self, id: OperationId, amount: Amount, now: Timestamp) {
        self.pursue(Goal::Refund(id, amount), now);
    }

    /// Gives up on an authorization that has taken too long.
    pub(in crate::domain) fn lose_patience(&mut self, now: Timestamp) -> Option<Movement> {
        let is_overdue = now.since(self.since) > AUTHORIZATION_PATIENCE;
        is_overdue.then(|| self.refuse(CardRefusal::Unavailable, now))?
    }

    /// Enters the next request in the journal, if one is due.
    pub(in crate::domain) fn claim(
        &mut self,
        (_, hold): &HoldKey,
        terms: &Terms,
        lease: Duration,
        now: Timestamp,
    ) -> Option<Job> {
        self.due_at.filter(|due_at| *due_at <= now)?;
        // A request that is still out was sent by a worker that has died.
        self.is_in_doubt |= self.sent.is_some();
        let ask = match (self.goal, self.is_in_doubt) {
            (Goal::Done, _) => return None,
            // Creating an intent holds nothing, so one whose id was lost does no harm.
            _ if self.intent.is_none() => Ask::Create,
            (Goal::Refund(id, _), true) => Ask::FindRefund(id),
            (Goal::Refund(id, amount), false) => Ask::Refund(id, amount),
            (Goal::Keep, _) | (_, true) => Ask::Read,
            (Goal::Authorize(_), false) => Ask::Confirm,
            (Goal::Capture(amount), false) => Ask::Capture(amount),
            (Goal::Cancel(_), false) => Ask::Cancel,
        };
        (self.sent, self.due_at, self.turn) = (Some(ask), Some(now + lease), self.turn.wrapping_add(1));
        Some(Job { turn: self.turn, request: Request::new(ask, *hold, terms, self, self.attempt) })
    }

    /// Takes in a reply, unless another worker has taken over since its request.
    pub(in crate::domain) fn hear(
        &mut self,
        report: &Report,
        held: Amount,
        now: Timestamp,
    ) -> Option<Movement> {
        let ask = self.sent.take_if(|_| report.turn == self.turn)?;
        self.due_at = Some(now);
        match (&report.reply, ask) {
            (Reply::Intent(id, status), _) => {
                self.intent.get_or_insert_with(|| id.clone());
                return self.on_status(*status, ask, held, now);
            }
            (Reply::Refund(Some(RefundStatus::Made)), _) => self.pursue(Goal::Done, now),
            (Reply::Refund(Some(RefundStatus::Failed)), _) => {
                return self.drop_refund("Stripe reports that the refund failed", now);
            }
            (Reply::Refund(Some(RefundStatus::Pending)), _) => {
                self.doubt("the refund is pending at Stripe", now)
            }
            (Reply::Refund(None), _) => self.is_in_doubt = false,
            (Reply::Refused(_, cause), Ask::Refund(..)) => return self.drop_refund(cause, now),
            (Reply::Refused(refusal, cause), Ask::Create | Ask::Confirm) => {
                self.last_error = Some(cause.clone());
                self.attempt = self.attempt.saturating_add(1);
                return self.refuse(*refusal, now);
            }
            (Reply::Refused(_, cause) | Reply::Failed(cause), _) => {
                self.attempt = self.attempt.saturating_add(1);
                self.doubt(cause, now);
            }
            (Reply::Unknown(cause), _) => self.doubt(cause, now),
            (Reply::NotRun(cause), _) => self.back_off(cause, now),
        }
        None
    }

    fn on_status(&mut self, status: Status, ask: Ask, held: Amount, now: Timestamp) -> Option<Movement> {
        (self.reported, self.is_in_doubt) = (Some(status), false);
        match (status, self.goal) {
            (Status::Succeeded(received), _) if received <= held => {
                return self.end(HoldState::Captured(received), now);
            }
            (Status::Canceled, Goal::Cancel(state)) => return self.end(state, now),
            (Status::Canceled, Goal::Authorize(_)) => return self.end(refused(CardRefusal::Declined), now),
            (Status::Canceled, _) => return self.end(HoldState::Expired, now),

            (Status::Declined(refusal), Goal::Authorize(_)) => return self.refuse(refusal, now),
            (Status::Authorized { until }, Goal::Authorize(lifetime)) => {
                let until = until.unwrap_or(self.since + limits::SHORTEST_AUTHORIZATION);
                if until < now + lifetime {
                    return self.refuse(CardRefusal::ExpiresTooSoon, now);
                }
                self.pursue(Goal::Keep, now);
                (self.due_at, self.last_error) = (Some(until), None);
                return Some(Movement::Open { until });
            }
            (Status::Authorized { .. }, Goal::Keep) => self.due_at = Some(now + LONGEST_PAUSE),

            // The goal's own request comes next, unless this was it.
            (Status::Unconfirmed, Goal::Authorize(_)) if ask != Ask::Confirm => {}
            (Status::Authorized { .. }, Goal::Capture(_)) if ask == Ask::Read => {}
            (Status::Unconfirmed | Status::Declined(_) | Status::Authorized { .. }, Goal::Cancel(_))
                if ask != Ask::Cancel => {}
            _ => self.doubt("the PaymentIntent is not yet in the state that was asked for", now),
        }
        None
    }

    /// Gives up on the authorization, if it is still wanted.
    fn refuse(&mut self, refusal: CardRefusal, now: Timestamp) -> Option<Movement> {
        matches!(self.goal, Goal::Authorize(_)).then(|| self.cancel(refused(refusal), now))?
    }

    /// An intent whose id is not in the journal is never confirmed. Any other may be, until it is cancelled.
    fn cancel(&mut self, state: HoldState, now: Timestamp) -> Option<Movement> {
        if self.intent.is_none() {
            return self.end(state, now);
        }
        self.pursue(Goal::Cancel(state), now);
        None
    }

    fn end(&mut self, state: HoldState, now: Timestamp) -> Option<Movement> {
        self.pursue(Goal::Done, now);
        Some(Movement::End(state))
    }

    fn drop_refund(&mut self, cause: &str, now: Timestamp) -> Option<Movement> {
        self.pursue(Goal::Done, now);
        self.last_error = Some(cause.into());
        Some(Movement::UndoRefund)
    }

    fn pursue(&mut self, goal: Goal, now: Timestamp) {
        (self.goal, self.since, self.attempt) = (goal, now, 0);
        if goal == Goal::Done {
            (self.due_at, self.sent, self.is_in_doubt) = (None, None, false);
        } else if self.sent.is_none() {
            self.due_at = Some(now);
        }
    }

    fn doubt(&mut self, cause: &str, now: Timestamp) {
        self.is_in_doubt = true;
        self.back_off(cause, now);
    }

    fn back_off(&mut self, cause: &str, now: Timestamp) {
        (self.due_at, self.last_error) = (Some(now + self.pause(now)), Some(cause.into()));
    }

    /// A quarter of the wait so far adds little to a short one, and costs little in a long one.
    fn pause(&self, now: Timestamp) -> Duration {
        (now.since(self.since) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

fn refused(refusal: CardRefusal) -> HoldState {
    HoldState::Refused(Refusal::Card(refusal))
}
