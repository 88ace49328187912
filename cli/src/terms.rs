//! The terms of a purchase, which `call` and `grant issue` share.

use clap::Args;
use quittance_formats::{AccountId, Amount, Currency, Digest, constraint::OUTPUT_DIGEST_TAG};
use quittance_proto::{
    admission::v1::{Constraint, Terms},
    common::v1::Rail,
};

use crate::{input, word::Word};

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
    /// The price's currency [default: the seller's]
    #[arg(long, value_name = "CODE", value_parser = input::currency)]
    currency: Option<Currency>,
    /// reversible_hold, or prepaid_final to pay first and for good [default: reversible_hold]
    #[arg(long, value_parser = Rail::parse)]
    rail: Option<Rail>,
}

impl From<TermsArgs> for Terms {
    fn from(args: TermsArgs) -> Self {
        Self {
            currency: input::text_or_empty(&args.currency),
            rail: args.rail.unwrap_or_default().into(),
            ..inline(args.payer.to_string(), args.price.units(), args.digest)
        }
    }
}

/// Terms in the seller's currency, on the default rail.
pub fn inline(payer: String, price: i64, digest: Option<Digest>) -> Terms {
    let expect = |digest: Digest| Constraint { r#type: OUTPUT_DIGEST_TAG.into(), value: digest.to_string() };
    Terms {
        payer,
        price: Some(price),
        constraints: digest.map(expect).into_iter().collect(),
        ..Terms::default()
    }
}
