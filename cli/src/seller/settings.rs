//! A seller's settings, as options.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context as _, ensure};
use clap::Args;
use prost_types::FieldMask;
use quittance_formats::{AccountId, Amount, BasisPoints, FeeRate, SellerId, keys::PublicKey};
use quittance_proto::{
    admission::v1::{Protocol, Seller, Transform, UpdateSellerRequest, transform::Edit},
    convert,
};

use crate::{
    input::{self, text_or_empty},
    keypair,
};

/// What `add` and `update` both take.
#[derive(Args)]
pub struct Settings {
    seller: SellerId,
    /// Its address. Each call is a POST to URL/TOOL
    #[arg(long)]
    url: Option<String>,
    /// It speaks quittance.tool.v1.ToolService, not plain HTTP
    #[arg(long)]
    grpc: bool,
    /// It is an MCP server, with this streamable HTTP endpoint
    #[arg(long, value_name = "URL", conflicts_with_all = ["url", "grpc"])]
    mcp: Option<String>,
    /// The version of MCP to speak: 2026-07-28 or 2025-11-25 [default: the server is asked]
    #[arg(long, value_name = "VERSION")]
    mcp_version: Option<String>,
    /// An MCP result that is one block of text holds JSON, and that is the output
    #[arg(long)]
    mcp_text_is_json: bool,
    /// The account that its earnings go to
    #[arg(long, value_name = "ACCOUNT")]
    payee: Option<AccountId>,
    /// How long to wait for its whole answer [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Let it accept a call now (HTTP 202), and `deliver` up to this long after it was called
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    delivery_window: Option<Duration>,
    /// It does an attempt's work only once, so a call that a crash interrupted may be sent again
    #[arg(long)]
    idempotent: bool,
    /// Replace the value at this JSON Pointer with "[redacted]" before hashing. May be repeated
    #[arg(long, value_name = "POINTER")]
    redact: Vec<String>,
    /// Remove what this JSON Pointer names, after any --redact and before hashing. May be repeated
    #[arg(long, value_name = "POINTER")]
    remove: Vec<String>,
    /// How many of its calls one admission replica runs at once [default: 4096]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    max_concurrency: Option<i32>,
    /// The public key that signs its listings of findings
    #[arg(long, value_name = "KEY", value_parser = keypair::public)]
    listing_key: Option<PublicKey>,
    /// The platform's part of each charge, in basis points: 250 is 2.5%. It is rounded down [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    fee_bps: Option<BasisPoints>,
    /// What the platform takes of each charge besides. A fee is never more than its charge [default: 0]
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    fee_fixed: Option<Amount>,
    /// Send this header with each request. SOURCE is file:PATH or env:VARIABLE. May be repeated
    #[arg(long, value_name = "NAME=SOURCE")]
    header: Vec<String>,
    /// Trust only these PEM certificates to vouch for it: file:PATH or env:VARIABLE
    #[arg(long, value_name = "SOURCE")]
    ca_certificates: Option<String>,
    /// Sign each request with this Standard Webhooks secret: file:PATH or env:VARIABLE. Give two to change over
    #[arg(long, value_name = "SOURCE")]
    signing_secret: Vec<String>,
}

impl Settings {
    /// The fields of [`Seller`] that the options set.
    fn fields(&self) -> Vec<String> {
        let fields = [
            ("url", self.url.is_some() || self.mcp.is_some()),
            ("protocol", self.grpc || self.mcp.is_some()),
            ("mcp_version", self.mcp_version.is_some()),
            ("mcp_text_is_json", self.mcp_text_is_json),
            ("payee", self.payee.is_some()),
            ("timeout", self.timeout.is_some()),
            ("delivery_window", self.delivery_window.is_some()),
            ("idempotent", self.idempotent),
            ("transforms.redact", !self.redact.is_empty()),
            ("transforms.remove", !self.remove.is_empty()),
            ("max_concurrency", self.max_concurrency.is_some()),
            ("listing_key", self.listing_key.is_some()),
            ("fee.basis_points", self.fee_bps.is_some()),
            ("fee.fixed", self.fee_fixed.is_some()),
            ("headers", !self.header.is_empty()),
            ("ca_certificates", self.ca_certificates.is_some()),
            ("signing_secrets", !self.signing_secret.is_empty()),
        ];
        fields.into_iter().filter(|(_, is_given)| *is_given).map(|(field, _)| field.into()).collect()
    }

    /// Secrets are read here, on the operator's side. A server never opens a file or a variable for a tenant.
    pub fn read(self) -> anyhow::Result<Seller> {
        let protocol = match (&self.mcp, self.grpc) {
            (Some(_), _) => Protocol::Mcp,
            (None, true) => Protocol::Grpc,
            (None, false) => Protocol::Http,
        };
        // Redactions go first: a removal shifts array items, and would make one miss its target.
        let edits =
            self.redact.into_iter().map(Edit::Redact).chain(self.remove.into_iter().map(Edit::Remove));
        let authorities = self.ca_certificates.as_deref().map(input::secret).transpose();
        let secrets: anyhow::Result<_> = self.signing_secret.iter().map(|it| input::secret(it)).collect();
        let fee = FeeRate {
            basis_points: self.fee_bps.unwrap_or_default(),
            fixed: self.fee_fixed.unwrap_or_default(),
        };
        Ok(Seller {
            seller_id: self.seller.to_string(),
            url: self.mcp.or(self.url).unwrap_or_default(),
            protocol: protocol.into(),
            mcp_version: self.mcp_version.unwrap_or_default(),
            mcp_text_is_json: self.mcp_text_is_json,
            payee: text_or_empty(&self.payee),
            timeout: self.timeout.map(convert::duration),
            delivery_window: self.delivery_window.map(convert::duration),
            fee: Some(fee.into()),
            idempotent: self.idempotent,
            transforms: edits.map(|edit| Transform { edit: Some(edit) }).collect(),
            max_concurrency: self.max_concurrency.unwrap_or_default(),
            listing_key: text_or_empty(&self.listing_key),
            headers: read_headers(&self.header).context("--header")?,
            ca_certificates: authorities.context("--ca-certificates")?.unwrap_or_default(),
            signing_secrets: secrets.context("--signing-secret")?,
            ..Seller::default()
        })
    }

    /// Changes the fields that the options set, and puts those in `clear` back to their defaults.
    pub fn update(self, clear: &[String]) -> anyhow::Result<UpdateSellerRequest> {
        let mut paths = self.fields();
        for field in clear.iter().map(|field| field.to_ascii_lowercase().replace('-', "_")) {
            let is_given = paths.iter().any(|path| *path == field || path.split('.').next() == Some(&field));
            ensure!(!is_given, "`{field}` is both given and cleared");
            paths.push(field);
        }
        ensure!(!paths.is_empty(), "give a setting to change; `quittance seller update --help` lists them");
        Ok(UpdateSellerRequest { seller: Some(self.read()?), update_mask: Some(FieldMask { paths }) })
    }
}

fn read_headers(options: &[String]) -> anyhow::Result<HashMap<String, String>> {
    let mut headers = HashMap::new();
    for option in options {
        let (name, source) = option.split_once('=').context("give NAME=file:PATH or NAME=env:VARIABLE")?;
        ensure!(headers.insert(name.into(), input::secret(source)?).is_none(), "one name is given twice");
    }
    Ok(headers)
}
