//! Puts the card rail's requests to the fake with no network between them.

use quittance_payments::domain::card::{Reply, Request, Response};

use crate::fake_stripe::{Call, Mishap, Stripe};

pub fn send(stripe: &mut Stripe, request: &Request, mishap: Option<Mishap>) -> Reply {
    let call = Call {
        is_post: request.idempotency_key.is_some(),
        path: request.path.clone(),
        fields: request.fields.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
        key: request.idempotency_key.clone(),
    };
    let answer = stripe.serve(&call, mishap);
    request.read(&Response {
        status: answer.status,
        should_retry: answer.should_retry,
        is_replayed: answer.is_replayed,
        body: answer.body.to_string().as_bytes(),
    })
}
