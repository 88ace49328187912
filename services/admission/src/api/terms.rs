//! Terms, as the API takes and shows them.

use quittance_formats::{
    Rail,
    constraint::{Constraint, MAX_CONSTRAINTS},
};
use quittance_proto::{admission::v1 as pb, common, convert};
use quittance_runtime::problem::{Problem, checked, optional, required};

use super::Result;
use crate::domain::Terms;

const MAX_CONSTRAINT_BYTES: usize = 1024;

pub fn read(terms: &pb::Terms, must_prepay: bool) -> Result<Terms> {
    if terms.constraints.len() > MAX_CONSTRAINTS
        || terms.constraints.iter().any(|it| it.value.len() > MAX_CONSTRAINT_BYTES)
    {
        let rule = format_args!(
            "must be at most {MAX_CONSTRAINTS}, with values of at most {MAX_CONSTRAINT_BYTES} bytes"
        );
        return Err(Problem::invalid("terms.constraints", rule).into());
    }
    let rail =
        convert::read_rail(terms.rail).map_err(|_| Problem::invalid("terms.rail", "is not a known rail"))?;
    let constraints = terms.constraints.iter().map(|each| Constraint::from_parts(&each.r#type, &each.value));
    Ok(Terms {
        payer: required("terms.payer", &terms.payer)?,
        price: checked("terms.price", terms.price.ok_or_else(|| Problem::missing("terms.price"))?)?,
        currency: optional("terms.currency", &terms.currency)?,
        rail: rail.unwrap_or(if must_prepay { Rail::PrepaidFinal } else { Rail::ReversibleHold }),
        constraints: constraints.collect::<std::result::Result<_, _>>()?,
    })
}

pub fn present(terms: &Terms) -> pb::Terms {
    pb::Terms {
        payer: (&terms.payer).into(),
        price: Some(terms.price.units()),
        currency: terms.currency.as_ref().map_or_default(Into::into),
        rail: common::v1::Rail::from(terms.rail).into(),
        constraints: terms.constraints.iter().map(Into::into).collect(),
    }
}
