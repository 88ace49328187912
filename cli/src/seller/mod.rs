//! `seller`: who can be called, and how.

mod settings;

use clap::{ArgGroup, Subcommand};
use prost_types::FieldMask;
use quittance_formats::{AccountId, SellerId};
use quittance_proto::admission::v1::{transform::Edit, *};
use settings::Settings;

use crate::{
    Context,
    input::text_or_empty,
    output::{Field, Limit, Listing, Page, Record},
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Register a seller
    #[command(group(ArgGroup::new("address").args(["url", "mcp"]).required(true)))]
    #[command(mut_arg("payee", |payee| payee.required(true)))]
    Add {
        #[command(flatten)]
        settings: Settings,
        /// Replace a seller of this name. Open calls keep the old settings
        #[arg(long)]
        replace: bool,
    },
    /// Change the settings that are given, and keep the others. Open calls keep the old ones
    Update {
        #[command(flatten)]
        settings: Settings,
        /// Put a setting back to its default, such as headers or transforms. May be repeated
        #[arg(long, value_name = "FIELD")]
        clear: Vec<String>,
    },
    /// Refuse new calls to a seller. Open calls finish
    Pause { seller: SellerId },
    /// Admit calls to a paused seller again
    Resume { seller: SellerId },
    /// Remove a seller. Open calls finish, and past ones stay on record
    Remove { seller: SellerId },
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

fn set_paused(seller: &SellerId, paused: bool) -> UpdateSellerRequest {
    UpdateSellerRequest {
        seller: Some(Seller { seller_id: seller.into(), paused, ..Seller::default() }),
        update_mask: Some(FieldMask { paths: vec!["paused".into()] }),
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut admission = context.connect()?.admission();
        let seller = match self {
            Self::Add { settings, replace } => {
                let request = RegisterSellerRequest { seller: Some(settings.read()?), replace };
                admission.register_seller(request).await?.into_inner().seller
            }
            Self::Update { settings, clear } => {
                admission.update_seller(settings.update(&clear)?).await?.into_inner().seller
            }
            Self::Pause { seller } => {
                admission.update_seller(set_paused(&seller, true)).await?.into_inner().seller
            }
            Self::Resume { seller } => {
                admission.update_seller(set_paused(&seller, false)).await?.into_inner().seller
            }
            Self::Remove { seller } => {
                let request = RemoveSellerRequest { seller_id: seller.to_string() };
                admission.remove_seller(request).await?.into_inner().seller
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
                let columns = &["seller_id", "protocol", "url", "payee", "currency", "timeout", "paused"];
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
        .with_text("mcp_version", &seller.mcp_version)
        .with_some(
            "mcp_text_is_json",
            (seller.protocol() == Protocol::Mcp).then_some(seller.mcp_text_is_json),
        )
        .with("paused", seller.paused)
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
        .with("header_names", seller.header_names.iter().map(String::as_str).collect::<Field>())
        .with("has_ca_certificates", seller.has_ca_certificates)
        .with("signed", seller.signed)
}
