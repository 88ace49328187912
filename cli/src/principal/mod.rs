//! `principal`: who may call. It changes a file, which running services reload.

mod file;

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use file::Editor;
use quittance_formats::{AccountId, Digest, SellerId, Tenant};
use quittance_proto::convert;
use quittance_runtime::access::{Principal, Role, generate_token};
use secrecy::ExposeSecret;
use strum::VariantArray;

use crate::{
    Context,
    authority::{Authority, Validity},
    output::{Field, Limit, Listing, Page, Record, note},
    server::Installation,
};

#[derive(Subcommand)]
pub enum Command {
    /// Add a principal, and print its token, which is stored nowhere
    Add {
        #[command(flatten)]
        who: Who,
        /// What it may do. May be repeated
        #[arg(long = "role", value_name = "ROLE", required = true, value_delimiter = ',', value_parser = role())]
        roles: Vec<Role>,
        /// A URI or DNS name in its client certificate, in place of a token. May be repeated
        #[arg(long = "certificate-name", value_name = "NAME")]
        certificate_names: Vec<String>,
        /// With --role seller: the seller that it is
        #[arg(long, value_name = "NAME")]
        seller: Option<SellerId>,
        /// With --role seller: the account whose balance and statement it may read [default: none]
        #[arg(long, value_name = "ACCOUNT")]
        payee: Option<AccountId>,
    },
    /// List the principals
    List(Installation),
    /// Remove a principal, with all its credentials
    Remove(Who),
    /// Print a new token. The old ones work until --finish
    Rotate {
        #[command(flatten)]
        who: Who,
        /// Drop every token but the newest, and make none
        #[arg(long)]
        finish: bool,
    },
    /// Issue a client certificate, from the authority that `init` made
    Certify {
        #[command(flatten)]
        who: Who,
        /// The folder for tls.crt, tls.key and ca.crt
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        validity: Validity,
    },
}

#[derive(Args)]
pub struct Who {
    /// The principal's name
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// Its tenant [default: the only one]
    #[arg(long)]
    tenant: Option<Tenant>,
    #[command(flatten)]
    installation: Installation,
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::VARIANTS.iter().map(<&str>::from)).try_map(|name| name.parse::<Role>())
}

impl Who {
    fn find(self) -> anyhow::Result<(Editor, usize, Principal)> {
        let file = Editor::open(self.installation.read()?.principals_file())?;
        let (place, principal) = file.find(&self.name, self.tenant.as_ref())?;
        Ok((file, place, principal))
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let record = match self {
            Self::Add { who, roles, certificate_names, seller, payee } => {
                add(who, Principal { roles, certificate_names, seller, payee, ..Principal::default() })?
            }
            Self::List(installation) => {
                let principals = file::read(&installation.read()?.principals_file())?;
                let columns =
                    &["name", "tenant", "user", "roles", "seller", "payee", "tokens", "certificate_names"];
                let fetch = async |_, _| Ok(Page::of(&principals, describe, String::new()));
                return context
                    .out
                    .list(Listing { name: "principals", columns, limit: Limit::NONE }, fetch)
                    .await;
            }
            Self::Remove(who) => {
                let (file, place, principal) = who.find()?;
                file.remove(place)?;
                Record::default().with("removed", principal.name)
            }
            Self::Rotate { who, finish } => rotate(who, finish)?,
            Self::Certify { who, out, validity } => certify(who, out, validity)?,
        };
        context.out.record(&record)
    }
}

fn add(who: Who, unnamed: Principal) -> anyhow::Result<Record> {
    let file = Editor::open(who.installation.read()?.principals_file())?;
    let tenant = match who.tenant {
        None if !unnamed.roles.contains(&Role::Admission) => {
            Some(file.sole_tenant().context("--tenant must name its tenant")?)
        }
        given => given,
    };
    let mut principal = Principal { name: who.name, tenant, ..unnamed };
    let token = principal.certificate_names.is_empty().then(|| give_token(&mut principal));
    file.add(&principal)?;
    Ok(describe(&principal).with_some("token", token))
}

fn rotate(who: Who, finish: bool) -> anyhow::Result<Record> {
    let (file, place, mut principal) = who.find()?;
    let token = (!finish).then(|| give_token(&mut principal));
    if finish {
        ensure!(
            !principal.token_sha256.is_empty(),
            "`{}` has no token; leave --finish out to make one",
            principal.name
        );
        principal.token_sha256.drain(..principal.token_sha256.len() - 1);
    }
    file.set_credentials(place, &principal)?;
    if !finish {
        note("The old tokens still work. Once nothing uses them, run this again with --finish.");
    }
    Ok(describe(&principal).with_some("token", token))
}

fn certify(who: Who, out: PathBuf, validity: Validity) -> anyhow::Result<Record> {
    let authority = Authority::open(&who.installation.data)?;
    let (file, place, mut principal) = who.find()?;
    let tenant = principal.tenant.as_ref().context("admission's certificate comes from `init --renew`")?;
    // A name of its own for each certificate lets one be withdrawn, and keeps it from a later namesake.
    let serial = quittance_formats::Hex::<8>(rand::random());
    let identity = format!("spiffe://quittance/{tenant}/{}/{serial}", principal.user());
    let expiry = authority.issue(&out, &identity, &[], validity)?;
    principal.certificate_names.push(identity);
    file.set_credentials(place, &principal)?;
    Ok(describe(&principal).with("certificate_expires", convert::timestamp(expiry)))
}

fn give_token(principal: &mut Principal) -> String {
    let token = generate_token().expose_secret().to_owned();
    principal.token_sha256.push(Digest::of(&token));
    token
}

fn describe(principal: &Principal) -> Record {
    Record::default()
        .with("name", principal.name.as_str())
        .with_some("tenant", principal.tenant.as_ref().map(Tenant::as_str))
        .with("user", principal.user().as_str())
        .with("roles", principal.roles.iter().map(<&str>::from).collect::<Field>())
        .with_some("seller", principal.seller.as_ref().map(SellerId::as_str))
        .with_some("payee", principal.payee.as_ref().map(AccountId::as_str))
        .with("tokens", principal.token_sha256.len() as u64)
        .with("certificate_names", principal.certificate_names.iter().map(String::as_str).collect::<Field>())
}
