//! `seller`: who can be called, and how.

use std::time::Duration;

use clap::{Args, Subcommand};
use quittance_formats::{AccountId, Amount, BasisPoints, FeeRate, SellerId, keys::PublicKey};
use quittance_proto::{
    admission::v1::{transform::Edit, *},
    convert,
};

use crate::{
    Context,
    input::text_or_empty,
    keypair,
    output::{Field, Limit, Listing, Page, Record},
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Register a seller
    Add(Add),
    /// Show one seller
    Show { seller: SellerId },
    /// List sellers, by name
    List {
        /// Only those that this account is paid for
        #[arg(long, value_name = "ACCOUNT")]
        payee: Option<AccountId>,
        #[command(flatten)]
        limit: Limit,
    },
}

#[derive(Args)]
pub struct Add {
    seller: SellerId,
    /// Its address. Each call is a POST to URL/TOOL
    #[arg(long)]
    url: String,
    /// The account that its earnings go to
    #[arg(long, value_name = "ACCOUNT")]
    payee: AccountId,
    /// How long to wait for its whole answer [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Let it accept a call now (HTTP 202), and `deliver` up to this long after it was called
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    delivery_window: Option<Duration>,
    /// It speaks quittance.tool.v1.ToolService, not plain HTTP
    #[arg(long)]
    grpc: bool,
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
    /// The platform's part of each charge, in basis points: 250 is 2.5%. It is rounded down
    #[arg(long, value_name = "N", default_value = "0", allow_negative_numbers = true)]
    fee_bps: BasisPoints,
    /// What the platform takes of each charge besides. A fee is never more than its charge
    #[arg(long, value_name = "AMOUNT", default_value = "0", allow_negative_numbers = true)]
    fee_fixed: Amount,
    /// Replace a seller of this name. Open calls keep the old settings
    #[arg(long)]
    replace: bool,
}

impl From<Add> for RegisterSellerRequest {
    fn from(add: Add) -> Self {
        // Redactions go first: a removal shifts array items, and would make one miss its target.
        let edits = add.redact.into_iter().map(Edit::Redact).chain(add.remove.into_iter().map(Edit::Remove));
        let seller = Seller {
            seller_id: add.seller.to_string(),
            url: add.url,
            protocol: if add.grpc { Protocol::Grpc } else { Protocol::Http }.into(),
            payee: add.payee.to_string(),
            currency: String::new(),
            timeout: add.timeout.map(convert::duration),
            delivery_window: add.delivery_window.map(convert::duration),
            idempotent: add.idempotent,
            transforms: edits.map(|edit| Transform { edit: Some(edit) }).collect(),
            max_concurrency: add.max_concurrency.unwrap_or_default(),
            listing_key: text_or_empty(&add.listing_key),
            fee: Some(FeeRate { basis_points: add.fee_bps, fixed: add.fee_fixed }.into()),
        };
        Self { seller: Some(seller), replace: add.replace }
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut admission = context.connect()?.admission();
        let seller = match self {
            Self::Add(add) => {
                admission.register_seller(RegisterSellerRequest::from(add)).await?.into_inner().seller
            }
            Self::Show { seller } => {
                admission
                    .get_seller(GetSellerRequest { seller_id: seller.to_string() })
                    .await?
                    .into_inner()
                    .seller
            }
            Self::List { payee, limit } => {
                let fetch = async |page_size, page_token| {
                    let request = ListSellersRequest { page_size, page_token, payee: text_or_empty(&payee) };
                    let page = admission.list_sellers(request).await?.into_inner();
                    Ok(Page::of(&page.sellers, describe, page.next_page_token))
                };
                let columns = &["seller_id", "protocol", "url", "payee", "currency", "timeout"];
                return context.out.list(Listing { name: "sellers", columns, limit }, fetch).await;
            }
        };
        context.out.record(&describe(&seller.unwrap_or_default()))
    }
}

fn describe(seller: &Seller) -> Record {
    let in_words =
        |span: prost_types::Duration| Some(humantime::format_duration(span.try_into().ok()?).to_string());
    let edits = seller.transforms.iter().flat_map(|transform| &transform.edit).map(|edit| {
        let (edit, pointer) = match edit {
            Edit::Remove(pointer) => ("remove", pointer),
            Edit::Redact(pointer) => ("redact", pointer),
        };
        Record::default().with("edit", edit).with("pointer", pointer.as_str())
    });
    Record::default()
        .with("seller_id", seller.seller_id.as_str())
        .with("url", seller.url.as_str())
        .with("protocol", seller.protocol().word())
        .with("payee", seller.payee.as_str())
        .with("currency", seller.currency.as_str())
        .with_some("timeout", seller.timeout.and_then(in_words))
        .with_some("delivery_window", seller.delivery_window.and_then(in_words))
        .with("idempotent", seller.idempotent)
        .with_text("listing_key", &seller.listing_key)
        .with_some("fee_bps", seller.fee.map(|fee| fee.basis_points))
        .with_some("fee_fixed", seller.fee.map(|fee| fee.fixed))
        .with("max_concurrency", seller.max_concurrency)
        .with("transforms", edits.collect::<Field>())
}
