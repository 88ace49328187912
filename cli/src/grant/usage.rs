//! `grant show` and `grant revoke`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use clap::Args;
use quittance_formats::{
    constraint::Constraint,
    grant::{Chain, Intent},
};
use quittance_proto::{
    admission::v1::{
        GetGrantRequest, GrantUsage, RevokeGrantRequest, get_grant_request, revoke_grant_request,
    },
    convert,
};

use crate::{
    Context, input, keypair,
    output::{Field, Record},
};

#[derive(Args)]
pub struct Revoke {
    /// A file with its token, or its id
    grant: String,
    /// A file with the secret key of its holder or of an earlier one. A backend or operator needs none
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl Revoke {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let key = self.key.as_deref().map(keypair::read).transpose()?;
        let (grant, proof) = match input::digest(&self.grant) {
            Ok(id) => {
                ensure!(key.is_none(), "--key needs the grant's token, not its id");
                (revoke_grant_request::Grant::GrantId(id.to_string()), None)
            }
            Err(_) => {
                let chain = super::read(Path::new(&self.grant))?;
                let proof = key.map(|key| Intent::Revoke { grant_id: chain.leaf().id() }.sign(&key));
                (revoke_grant_request::Grant::Token(chain.to_string()), proof)
            }
        };
        let request = RevokeGrantRequest { grant: Some(grant), holder_proof: input::text_or_empty(&proof) };
        let usage = context.connect()?.admission().revoke_grant(request).await?.into_inner().usage;
        context.out.record(&describe(&usage.context("the answer has no grant")?))
    }
}

pub async fn show(context: &Context, chain: &Chain) -> anyhow::Result<()> {
    let request = GetGrantRequest { grant: Some(get_grant_request::Grant::Token(chain.to_string())) };
    let answer = context.connect()?.admission().get_grant(request).await?.into_inner();
    let (own, ancestors) = answer.usage.split_last().context("the answer has no grant")?;
    let grant = chain.leaf();
    let constraint = |constraint: &Constraint| {
        let (tag, value) = constraint.to_parts();
        Record::default().with("type", tag).with("value", value)
    };
    let record = describe(own)
        .with("revoked", answer.usage.iter().any(|usage| usage.revocation.is_some()))
        .with_some("invocations_left", answer.invocations_left)
        .with_some("total_left", answer.total_left)
        .with("max_invocations", grant.max_invocations)
        .with("max_total", grant.max_total.units())
        .with("price", grant.price.units())
        .with("currency", grant.currency.as_str())
        .with("rail", grant.rail.to_string())
        .with("payer", grant.payer.as_str())
        .with("seller", grant.seller.as_str())
        .with("tools", grant.tools.iter().map(|tool| tool.as_str()).collect::<Field>())
        .with("expire_time", convert::timestamp(grant.expiry()))
        .with_some("holder_key", grant.holder.map(|holder| holder.key.to_string()))
        .with_some("max_depth", grant.holder.map(|holder| u32::from(holder.max_depth)))
        .with("constraints", grant.constraints.iter().map(constraint).collect::<Field>())
        .with("delegated_from", ancestors.iter().map(describe).collect::<Field>());
    context.out.record(&record)
}

fn describe(usage: &GrantUsage) -> Record {
    let revocation = usage.revocation.as_ref();
    Record::default()
        .with("grant_id", usage.grant_id.as_str())
        .with("invocations_used", usage.invocations)
        .with("total_used", usage.total)
        .with_some("revoked_by", revocation.map(|revocation| revocation.user.as_str()))
        .with_some("revoke_time", revocation.and_then(|revocation| revocation.time))
}
