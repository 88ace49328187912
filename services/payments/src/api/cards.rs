//! Cards, as the API takes and shows them.

use quittance_formats::Tenant;
use quittance_proto::{convert::duration, payments::v1 as pb};
use quittance_runtime::problem::{Problem, required};
use tonic::Code;

use super::{Api, convert};
use crate::domain::{
    Account, Command, Outcome,
    card::{Card, Payment, Postponement},
};

impl Api {
    pub(super) async fn change_card(
        &self,
        tenant: Tenant,
        request: &pb::SetCardRequest,
    ) -> Result<Account, Problem> {
        let Account { tenant, id, currency, .. } = self.find_account(tenant, &request.account_id).await?;
        let card = request.card.as_ref().map(read_card).transpose()?;
        if card.is_some() && !self.card_tenants.contains(&tenant) {
            let advice = format_args!(
                "payments has no Stripe key for this tenant; add `[stripe.{tenant}]` to its settings"
            );
            return Err(Problem::new(Code::FailedPrecondition, "STRIPE_NOT_CONFIGURED", advice));
        }
        match self.writer.submit(Command::SetCard { key: (tenant, id), currency, card }).await? {
            Outcome::Account(account) => Ok(account),
            other => Err(convert::problem(other)),
        }
    }
}

fn read_card(card: &pb::Card) -> Result<Card, Problem> {
    Ok(Card {
        customer: required("card.customer", &card.customer)?,
        payment_method: required("card.payment_method", &card.payment_method)?,
    })
}

impl From<&Card> for pb::Card {
    fn from(card: &Card) -> Self {
        Self { customer: card.customer.to_string(), payment_method: card.payment_method.to_string() }
    }
}

impl From<&Payment> for pb::CardPayment {
    fn from(payment: &Payment) -> Self {
        Self {
            card: Some((&payment.card).into()),
            payment_intent: payment.intent.as_ref().map_or_default(ToString::to_string),
            last_error: payment.last_error.clone().unwrap_or_default(),
        }
    }
}

impl From<Postponement> for pb::Pending {
    fn from(Postponement { retry_after, trouble }: Postponement) -> Self {
        Self { retry_after: Some(duration(retry_after)), trouble: trouble.unwrap_or_default() }
    }
}
