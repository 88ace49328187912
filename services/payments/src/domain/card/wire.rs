//! Stripe's API: each request's path and fields, and what each answer means.
//!
//! An answer carries the intent's `client_secret`, and an error's message may quote the key. So only ids,
//! amounts and codes are read, and nothing else of a body is kept.

use quittance_formats::{Amount, CardRefusal, OperationId, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Payment, StripeId};
use crate::domain::Terms;

/// The version that these requests and answers are written for.
pub const API_VERSION: &str = "2026-12-16.endive";

/// The kinds of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Ask {
    Create,
    Confirm,
    Capture(Amount),
    Cancel,
    Read,
    Refund(OperationId, Amount),
    FindRefund(OperationId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub ask: Ask,
    pub path: String,
    /// The form of a POST, or the query of a GET.
    pub fields: Vec<(&'static str, String)>,
    /// A POST has one, and a GET has none.
    pub idempotency_key: Option<String>,
}

pub struct Response<'a> {
    pub status: u16,
    /// `Stripe-Should-Retry`.
    pub should_retry: Option<bool>,
    /// `Idempotent-Replayed`.
    pub is_replayed: bool,
    pub body: &'a [u8],
}

/// What an answer, or the lack of one, says. The text of each failure is fit for a log.
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reply {
    #[strum(serialize = "ok")]
    Intent(StripeId, Status),
    /// Absent if Stripe has no such refund.
    #[strum(serialize = "ok")]
    Refund(Option<RefundStatus>),
    /// It was not done, and would not be.
    Refused(CardRefusal, String),
    /// It may have been done, and its key would only get the same error again.
    Failed(String),
    /// It may have been done, and its key is still good.
    Unknown(String),
    /// It was turned away at the door.
    NotRun(String),
}

/// A PaymentIntent's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Unconfirmed,
    Declined(CardRefusal),
    Authorized {
        until: Option<Timestamp>,
    },
    Succeeded(Amount),
    Canceled,
    /// `processing`, or a state that is newer than this code.
    Unsettled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefundStatus {
    Pending,
    Made,
    Failed,
}

impl Request {
    pub(super) fn new(ask: Ask, hold: OperationId, terms: &Terms, payment: &Payment, attempt: u32) -> Self {
        let intent = payment.intent.as_ref().map_or_default(StripeId::to_string);
        let name: &str = ask.into();
        let action = format!("/v1/payment_intents/{intent}/{name}");
        let with_charge = ("expand[]", "latest_charge".into());
        let (path, fields): (String, Vec<(_, String)>) = match ask {
            Ask::Create => (
                "/v1/payment_intents".into(),
                vec![
                    ("amount", terms.amount.to_string()),
                    ("currency", terms.currency.as_str().to_ascii_lowercase()),
                    ("capture_method", "manual".into()),
                    ("customer", payment.card.customer.to_string()),
                    ("payment_method", payment.card.payment_method.to_string()),
                    ("allowed_payment_method_types[]", "card".into()),
                    ("metadata[operation]", hold.to_string()),
                ],
            ),
            Ask::Confirm => (
                action,
                vec![
                    ("off_session", "true".into()),
                    ("error_on_requires_action", "true".into()),
                    with_charge,
                ],
            ),
            Ask::Capture(amount) => (action, vec![("amount_to_capture", amount.to_string())]),
            Ask::Cancel => (action, vec![("cancellation_reason", "abandoned".into())]),
            Ask::Read => (format!("/v1/payment_intents/{intent}"), vec![with_charge]),
            Ask::Refund(id, amount) => (
                "/v1/refunds".into(),
                vec![
                    ("payment_intent", intent),
                    ("amount", amount.to_string()),
                    ("metadata[operation]", id.to_string()),
                ],
            ),
            // The newest come first, and an intent has one refund of ours under way at a time.
            Ask::FindRefund(_) => {
                ("/v1/refunds".into(), vec![("payment_intent", intent), ("limit", "100".into())])
            }
        };
        let idempotency_key = match ask {
            Ask::Read | Ask::FindRefund(_) => None,
            // An intent is authorized and ended once whatever the key, but a new key would make a new refund.
            Ask::Refund(id, _) => Some(format!("{id}-{name}")),
            _ => Some(format!("{hold}-{name}-{attempt}")),
        };
        Self { ask, path, fields, idempotency_key }
    }

    pub fn read(&self, response: &Response) -> Reply {
        let body: Value = serde_json::from_slice(response.body).unwrap_or_default();
        let reply = match self.ask {
            _ if response.status != 200 => return self.read_error(response, &body["error"]),
            Ask::Refund(..) => read_refund(&body).map(|status| Reply::Refund(Some(status))),
            Ask::FindRefund(id) => find_refund(&body, id).map(Reply::Refund),
            _ => read_intent(&body),
        };
        match reply {
            None => Reply::Unknown("Stripe's answer could not be read".into()),
            // All that is wanted from a creation is the id, which never goes stale.
            Some(_) if response.is_replayed && self.ask != Ask::Create => {
                Reply::Unknown("Stripe repeated an earlier answer".into())
            }
            Some(reply) => reply,
        }
    }

    fn read_error(&self, response: &Response, error: &Value) -> Reply {
        let [kind, code, decline] = ["type", "code", "decline_code"].map(|field| read_code(&error[field]));
        let codes = Vec::from_iter([code.or(kind), decline].into_iter().flatten()).join(", ");
        let (name, status): (&str, _) = (self.ask.into(), response.status);
        let cause = format!("Stripe answered `{name}` with {status} {codes}").trim_end().to_owned();
        let is_moot = kind == Some("idempotency_error") || code == Some("payment_intent_unexpected_state");
        match (status, response.should_retry) {
            (401 | 403, _) if self.ask == Ask::Create => Reply::Refused(CardRefusal::Unavailable, cause),
            (401 | 403, _) | (429, None | Some(true)) => Reply::NotRun(cause),
            (_, Some(true)) | (409, None) => Reply::Unknown(cause),
            // An answer with no `type` is from something on the way, and says nothing of Stripe.
            (400 | 402 | 404, _) if kind.is_some() && !is_moot => Reply::Refused(read_refusal(error), cause),
            _ => Reply::Failed(cause),
        }
    }
}

fn read_intent(intent: &Value) -> Option<Reply> {
    let status = match intent["status"].as_str()? {
        "requires_confirmation" => Status::Unconfirmed,
        "requires_payment_method" => Status::Declined(read_refusal(&intent["last_payment_error"])),
        "requires_action" => Status::Declined(CardRefusal::NeedsAuthentication),
        "requires_capture" => {
            let seconds =
                intent["latest_charge"]["payment_method_details"]["card"]["capture_before"].as_i64();
            Status::Authorized { until: seconds.map(Timestamp::from_seconds) }
        }
        "succeeded" => Status::Succeeded(intent["amount_received"].as_i64()?.try_into().ok()?),
        "canceled" => Status::Canceled,
        _ => Status::Unsettled,
    };
    Some(Reply::Intent(intent["id"].as_str()?.parse().ok()?, status))
}

fn read_refund(refund: &Value) -> Option<RefundStatus> {
    Some(match refund["status"].as_str()? {
        "succeeded" => RefundStatus::Made,
        "failed" | "canceled" => RefundStatus::Failed,
        _ => RefundStatus::Pending,
    })
}

/// Has nothing if the list cannot be read, and `Some(None)` if the refund is not on it.
fn find_refund(list: &Value, id: OperationId) -> Option<Option<RefundStatus>> {
    let id = id.to_string();
    match list["data"].as_array()?.iter().find(|refund| refund["metadata"]["operation"] == id) {
        Some(refund) => read_refund(refund).map(Some),
        None => Some(None),
    }
}

fn read_refusal(error: &Value) -> CardRefusal {
    match ["type", "code", "decline_code"].map(|field| error[field].as_str()) {
        [_, Some("authentication_required" | "payment_intent_action_required"), _]
        | [_, _, Some("authentication_required")] => CardRefusal::NeedsAuthentication,
        [_, Some("amount_too_small"), _] => CardRefusal::BelowMinimum,
        [_, Some("amount_too_large"), _] => CardRefusal::AboveMaximum,
        [Some("invalid_request_error"), ..] => CardRefusal::Unusable,
        _ => CardRefusal::Declined,
    }
}

/// One of Stripe's codes, if it looks like one.
fn read_code(code: &Value) -> Option<&str> {
    let is_word = |byte: u8| byte.is_ascii_lowercase() || byte == b'_';
    code.as_str().filter(|code| code.len() <= 80 && code.bytes().all(is_word))
}
