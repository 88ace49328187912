//! The terms of a purchase, which `call` and `grant issue` share.

use std::path::PathBuf;

use clap::Args;
use quittance_formats::{
    AccountId, Amount, Currency, Digest, RevisionId,
    constraint::{Constraint, Score, VerifiedRun},
    json::{Canonical, DEFAULT_DEPTH},
};
use quittance_proto::{admission::v1::Terms, common::v1::Rail, verification::v1::PublishSchemaRequest};

use crate::{Context, client::Client, input, word::Word};

#[derive(Args)]
pub struct TermsArgs {
    /// The account that pays
    #[arg(long, value_name = "ACCOUNT")]
    payer: AccountId,
    /// The price of a call, in the currency's smallest unit
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    price: Amount,
    /// Pay only for output with this digest
    #[arg(long, value_name = "HEX", value_parser = input::digest)]
    digest: Option<Digest>,
    /// Pay only for output that this problem revision's verifier accepts
    #[arg(long, value_name = "REVISION")]
    verify: Option<RevisionId>,
    /// The worst score to pay for, on that revision's scale
    #[arg(long, value_name = "SCORE", requires = "verify", allow_negative_numbers = true)]
    min_score: Option<Score>,
    /// Pay only for output that satisfies the JSON Schema in this file
    #[arg(long, value_name = "FILE", conflicts_with = "verify")]
    schema: Option<PathBuf>,
    /// The price's currency [default: the seller's]
    #[arg(long, value_name = "CODE", value_parser = input::currency)]
    currency: Option<Currency>,
    /// reversible_hold, or prepaid_final to pay first and for good [default: reversible_hold]
    #[arg(long, value_parser = Rail::parse)]
    rail: Option<Rail>,
}

impl TermsArgs {
    /// Publishes the schema, if there is one.
    pub async fn resolve(&self, context: &Context) -> anyhow::Result<Terms> {
        let revision = match &self.schema {
            Some(path) => {
                Some(publish_schema(&context.connect()?, &input::read_json(path, DEFAULT_DEPTH)?).await?)
            }
            None => self.verify,
        };
        let verified = revision.map(|revision| verified_by(revision, self.min_score));
        let constraints = self.digest.map(Constraint::OutputDigestSha256).into_iter().chain(verified);
        Ok(Terms {
            currency: input::text_or_empty(&self.currency),
            rail: self.rail.unwrap_or_default().into(),
            ..inline(self.payer.to_string(), self.price.units(), constraints)
        })
    }
}

pub async fn publish_schema(client: &Client, schema: &Canonical) -> anyhow::Result<RevisionId> {
    let request = PublishSchemaRequest { schema: schema.to_string() };
    Ok(client.verification().publish_schema(request).await?.get_ref().problem_revision_id.parse()?)
}

pub fn verified_by(problem_revision_id: RevisionId, min_score: Option<Score>) -> Constraint {
    Constraint::RequireVerifiedRun(VerifiedRun { problem_revision_id, min_score })
}

/// Terms in the seller's currency, on the default rail.
pub fn inline(payer: String, price: i64, constraints: impl IntoIterator<Item = Constraint>) -> Terms {
    let constraints = constraints.into_iter().map(|constraint| (&constraint).into()).collect();
    Terms { payer, price: Some(price), constraints, ..Terms::default() }
}
