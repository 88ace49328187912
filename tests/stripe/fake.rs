//! A Stripe in memory, which keeps the documented rules for PaymentIntents, refunds and idempotency keys.
//!
//! It shares no code with the product. A card behaves as its PaymentMethod's id says.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub const GOOD: &str = "pm_good";
pub const DECLINED: &str = "pm_declined";
/// Its bank wants authentication, and Stripe answers with an error.
pub const CHALLENGED: &str = "pm_challenged";
/// The same, and Stripe leaves the intent in `requires_action`.
pub const LEFT_WAITING: &str = "pm_left_waiting";
/// Its authorizations last a second.
pub const BRIEF: &str = "pm_brief";
pub const UNCAPTURABLE: &str = "pm_uncapturable";
/// Its charges cannot be refunded.
pub const DISPUTED: &str = "pm_disputed";
/// Its refunds are pending at first, and then fail.
pub const CLOSED: &str = "pm_closed";
const CARDS: [&str; 8] = [GOOD, DECLINED, CHALLENGED, LEFT_WAITING, BRIEF, UNCAPTURABLE, DISPUTED, CLOSED];

pub const AUTHORIZATION_SECONDS: i64 = 7 * 24 * 3600;
/// Part of every `client_secret`.
pub const CLIENT_SECRET: &str = "_secret_n0tF0rL0gs";

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub is_post: bool,
    pub path: String,
    pub fields: BTreeMap<String, String>,
    pub key: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
    pub is_replayed: bool,
    pub should_retry: Option<bool>,
}

/// What goes wrong inside Stripe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    RateLimited,
    /// A 500, with nothing done.
    FailsBefore,
    /// A 500, with everything done.
    FailsAfter,
}

#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub id: String,
    pub operation: String,
    pub card: String,
    pub amount: i64,
    pub status: &'static str,
    pub received: i64,
    /// Present once it has been authorized.
    pub capture_before: Option<i64>,
    error: Value,
}

#[derive(Clone, Debug)]
pub struct Refund {
    pub operation: String,
    pub intent: String,
    pub amount: i64,
    pub status: &'static str,
}

#[derive(Default)]
pub struct Stripe {
    /// In Unix seconds.
    pub now: i64,
    pub intents: Vec<Intent>,
    pub refunds: Vec<Refund>,
    /// Each key's request, and its answer once it has one.
    pub keys: BTreeMap<String, (Call, Option<Answer>)>,
}

impl Call {
    /// `create`, `confirm`, `capture`, `cancel`, `read`, `refund` or `list`.
    pub fn action(&self) -> &str {
        match (self.is_post, self.path.as_str()) {
            (true, "/v1/payment_intents") => "create",
            (true, "/v1/refunds") => "refund",
            (true, path) => path.rsplit('/').next().unwrap(),
            (false, "/v1/refunds") => "list",
            (false, _) => "read",
        }
    }

    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.fields.get(name).map(|digits| digits.parse().unwrap())
    }
}

impl Answer {
    fn new(status: u16, body: Value) -> Self {
        Self { status, body, is_replayed: false, should_retry: None }
    }

    pub fn error(status: u16, kind: &str, code: &str) -> Self {
        Self::new(status, json!({"error": {"type": kind, "code": code, "message": CLIENT_SECRET}}))
    }

    fn invalid(code: &str) -> Self {
        Self::error(400, "invalid_request_error", code)
    }
}

impl Stripe {
    pub fn serve(&mut self, call: &Call, mishap: Option<Mishap>) -> Answer {
        // The rate limiter stands before the keys.
        if mishap == Some(Mishap::RateLimited) {
            return Answer::error(429, "invalid_request_error", "rate_limit");
        }
        match call.key.as_ref().and_then(|key| self.keys.get(key)) {
            Some((first, _)) if first != call => Answer::error(400, "idempotency_error", ""),
            Some((_, None)) => Answer::error(409, "idempotency_error", "idempotency_key_in_use"),
            Some((_, Some(answer))) => Answer { is_replayed: true, ..answer.clone() },
            None => self.finish(call, mishap),
        }
    }

    /// Starts on a request, whose key is in use until [`Stripe::finish`].
    pub fn begin(&mut self, call: &Call) {
        self.keys.insert(call.key.clone().unwrap(), (call.clone(), None));
    }

    pub fn finish(&mut self, call: &Call, mishap: Option<Mishap>) -> Answer {
        let done = (mishap != Some(Mishap::FailsBefore)).then(|| self.execute(call));
        let failure = || Answer { should_retry: Some(false), ..Answer::error(500, "api_error", "") };
        let answer = done.filter(|_| mishap.is_none()).unwrap_or_else(failure);
        self.keys.extend(call.key.clone().map(|key| (key, (call.clone(), Some(answer.clone())))));
        answer
    }

    /// The intents of one operation that were ever authorized.
    pub fn authorizations(&self, operation: &str) -> Vec<&Intent> {
        self.intents.iter().filter(|it| it.operation == operation && it.capture_before.is_some()).collect()
    }

    pub fn refunded(&self, intent: &str) -> i64 {
        self.refunds
            .iter()
            .filter(|it| it.intent == intent && it.status != "failed")
            .map(|it| it.amount)
            .sum()
    }

    /// All that cards hold for the merchant or have paid it, less refunds.
    pub fn takings(&self) -> i64 {
        let of = |it: &Intent| if it.is_held() { it.amount } else { it.received - self.refunded(&it.id) };
        self.intents.iter().map(of).sum()
    }

    fn execute(&mut self, call: &Call) -> Answer {
        let known: &[&str] = match call.action() {
            "create" => &[
                "amount",
                "currency",
                "capture_method",
                "customer",
                "payment_method",
                "allowed_payment_method_types[]",
                "metadata[operation]",
            ],
            "confirm" => &["off_session", "error_on_requires_action", "expand[]"],
            "capture" => &["amount_to_capture"],
            "cancel" => &["cancellation_reason"],
            "refund" => &["payment_intent", "amount", "metadata[operation]"],
            "list" => &["payment_intent", "limit"],
            _ => &["expand[]"],
        };
        if call.fields.keys().any(|field| !known.contains(&field.as_str())) {
            return Answer::invalid("parameter_unknown");
        }
        if call.action() == "create" {
            return self.create(call);
        }
        let id = call.path.split('/').nth(3).unwrap_or(call.field("payment_intent"));
        let Some(intent) = self.intents.iter_mut().find(|intent| intent.id == id) else {
            return Answer::error(404, "invalid_request_error", "resource_missing");
        };
        if intent.is_held() && intent.capture_before < Some(self.now) {
            intent.status = "canceled";
        }
        let changed = match (call.action(), intent.status) {
            ("refund", "succeeded") => {
                let intent = intent.clone();
                return self.refund(call, &intent);
            }
            ("list", _) => return self.list_refunds(id),
            ("read", _) => Ok(()),
            ("confirm", "requires_confirmation") => intent.confirm(self.now),
            ("capture", "requires_capture") => intent.capture(call.number("amount_to_capture")),
            ("cancel", status) if !matches!(status, "succeeded" | "canceled") => {
                intent.status = "canceled";
                Ok(())
            }
            _ => Err(Answer::invalid("payment_intent_unexpected_state")),
        };
        changed.err().unwrap_or_else(|| intent.show(call))
    }

    fn create(&mut self, call: &Call) -> Answer {
        assert_eq!(call.field("capture_method"), "manual", "this would charge the card at once");
        let (amount, card) = (call.number("amount").unwrap(), call.field("payment_method"));
        // The account settles in dollars, so Stripe's least charge in yen is above the usual 50.
        let least = if call.field("currency") == "jpy" { 80 } else { 50 };
        if amount < least {
            return Answer::invalid("amount_too_small");
        }
        if !CARDS.contains(&card) {
            return Answer::invalid("resource_missing");
        }
        let intent = Intent {
            id: format!("pi_{}", self.intents.len()),
            operation: call.field("metadata[operation]").into(),
            card: card.into(),
            amount,
            status: "requires_confirmation",
            ..Intent::default()
        };
        self.intents.push(intent.clone());
        intent.show(call)
    }

    fn refund(&mut self, call: &Call, intent: &Intent) -> Answer {
        let left = intent.received - self.refunded(&intent.id);
        let amount = call.number("amount").unwrap_or(left);
        if intent.card == DISPUTED {
            return Answer::invalid("charge_disputed");
        }
        if amount > left {
            return Answer::invalid("charge_already_refunded");
        }
        let status = if intent.card == CLOSED { "pending" } else { "succeeded" };
        let operation = call.field("metadata[operation]").into();
        let refund = Refund { operation, intent: intent.id.clone(), amount, status };
        self.refunds.push(refund.clone());
        Answer::new(200, refund.show())
    }

    fn list_refunds(&mut self, intent: &str) -> Answer {
        let mut data = Vec::new();
        for refund in self.refunds.iter_mut().rev().filter(|refund| refund.intent == intent) {
            data.push(refund.show());
            if refund.status == "pending" {
                refund.status = "failed";
            }
        }
        Answer::new(200, json!({"object": "list", "data": data, "has_more": false}))
    }
}

impl Intent {
    pub fn is_held(&self) -> bool {
        self.status == "requires_capture"
    }

    fn confirm(&mut self, now: i64) -> Result<(), Answer> {
        match self.card.as_str() {
            card @ (DECLINED | CHALLENGED) => {
                let code = if card == DECLINED { "card_declined" } else { "authentication_required" };
                let answer = Answer::error(402, "card_error", code);
                (self.status, self.error) = ("requires_payment_method", answer.body["error"].clone());
                return Err(answer);
            }
            LEFT_WAITING => self.status = "requires_action",
            card => {
                let window = if card == BRIEF { 1 } else { AUTHORIZATION_SECONDS };
                (self.status, self.capture_before) = ("requires_capture", Some(now + window));
            }
        }
        Ok(())
    }

    fn capture(&mut self, amount: Option<i64>) -> Result<(), Answer> {
        match amount.unwrap_or(self.amount) {
            amount if amount > self.amount => Err(Answer::invalid("amount_too_large")),
            amount if amount < 50 || self.card == UNCAPTURABLE => Err(Answer::invalid("amount_too_small")),
            amount => {
                (self.status, self.received) = ("succeeded", amount);
                Ok(())
            }
        }
    }

    fn show(&self, call: &Call) -> Answer {
        let charge = self.capture_before.map(|time| match call.field("expand[]") {
            "latest_charge" => json!({"payment_method_details": {"card": {"capture_before": time}}}),
            _ => json!("ch_1"),
        });
        let body = json!({
            "id": self.id,
            "object": "payment_intent",
            "amount": self.amount,
            "amount_received": self.received,
            "client_secret": format!("{}{CLIENT_SECRET}", self.id),
            "last_payment_error": self.error,
            "latest_charge": charge,
            "status": self.status,
        });
        Answer::new(200, body)
    }
}

impl Refund {
    fn show(&self) -> Value {
        json!({
            "object": "refund",
            "amount": self.amount,
            "metadata": {"operation": self.operation},
            "payment_intent": self.intent,
            "status": self.status,
        })
    }
}
