//! `finding`: selling a value that the buyer pays for only if it is the one that was listed.

use std::path::PathBuf;

use anyhow::Context as _;
use clap::{Args, Subcommand};
use quittance_formats::{
    AccountId, Amount, Currency, Digest, OperationId, Rail, SellerId, ToolName, finding, json::DEFAULT_DEPTH,
    keys::PublicKey,
};
use quittance_proto::{
    admission::v1::{
        GetListingRequest, GetPurchaseRequest, IssueGrantRequest, ListListingsRequest, Listing,
        PublishListingRequest, Terms,
    },
    common,
};

use crate::{
    Context,
    grant::{self, Validity},
    input, keypair,
    output::{self, Limit, Page, Record},
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// List a finding for sale, signed with its seller's key. Only its digest is sent
    Publish(Publish),
    /// Show one listing
    Show {
        /// The listing's id, from `quittance finding list`
        #[arg(value_parser = listing_id)]
        listing: Digest,
    },
    /// List what is for sale
    List {
        /// Only this seller's
        #[arg(long)]
        seller: Option<SellerId>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print a grant for one paid reveal, which `call --grant` then makes
    Buy {
        /// The listing's id, from `quittance finding list`
        #[arg(value_parser = listing_id)]
        listing: Digest,
        /// The account that pays
        #[arg(long, value_name = "ACCOUNT")]
        payer: AccountId,
        /// Bind the purchase, and its recoveries, to this public key
        #[arg(long, value_name = "KEY", value_parser = keypair::public)]
        holder: Option<PublicKey>,
        #[command(flatten)]
        validity: Validity,
    },
    /// Print a grant for free redeliveries of a reveal that was paid for
    Recover {
        /// The id of the call that paid for it
        reveal: OperationId,
        /// How many redeliveries the purchase may have had in all, up to 8
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
        max_recoveries: i32,
        #[command(flatten)]
        validity: Validity,
    },
}

#[derive(Args)]
pub struct Publish {
    seller: SellerId,
    /// The tool that reveals it
    tool: ToolName,
    /// The finding, as JSON; - is stdin
    file: PathBuf,
    /// Its price, in the currency's smallest unit
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    price: Amount,
    /// The seller's currency
    #[arg(long, value_name = "CODE", value_parser = input::currency)]
    currency: Currency,
    /// What a buyer may know before paying
    #[arg(long, value_name = "TEXT", default_value = "")]
    description: String,
    /// A file with the secret half of the seller's --listing-key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

fn listing_id(text: &str) -> Result<Digest, &'static str> {
    input::digest(text).or(Err("must be 64 hex digits, as `quittance finding list` prints"))
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut admission = context.connect()?.admission();
        let mut get = async |id: Digest| {
            let answer = admission.get_listing(GetListingRequest { listing_id: id.to_string() }).await?;
            answer.into_inner().listing.context("the answer has no listing")
        };
        match self {
            Self::Publish(publish) => {
                let request = PublishListingRequest { listing: Some(publish.sign()?) };
                let listing = admission.publish_listing(request).await?.into_inner().listing;
                context.out.record(&describe(&listing.context("the answer has no listing")?))
            }
            Self::Show { listing } => context.out.record(&describe(&get(listing).await?)),
            Self::List { seller, limit } => {
                let fetch = async |page_size, page_token| {
                    let request =
                        ListListingsRequest { page_size, page_token, seller: input::text_or_empty(&seller) };
                    let page = admission.list_listings(request).await?.into_inner();
                    Ok(Page::of(&page.listings, describe, page.next_page_token))
                };
                let columns = &["listing_id", "seller", "tool", "price", "currency", "description"];
                context.out.list(output::Listing { name: "listings", columns, limit }, fetch).await
            }
            Self::Buy { listing, payer, holder, validity } => {
                let listing = get(listing).await?;
                let terms =
                    listing.purchase_terms.clone().map(|terms| Terms { payer: payer.to_string(), ..terms });
                grant::issue(context, grant_for(listing, terms, input::text_or_empty(&holder), 1), &validity)
                    .await
            }
            Self::Recover { reveal, max_recoveries, validity } => {
                let request = GetPurchaseRequest { operation_id: reveal.to_string(), max_recoveries };
                let purchase = admission.get_purchase(request).await?.into_inner();
                anyhow::ensure!(
                    !purchase.refunded,
                    "{reveal} has been refunded, so it cannot be recovered; buy it again with `quittance finding buy`"
                );
                let listing = purchase.listing.context("the answer has no listing")?;
                let request =
                    grant_for(listing, purchase.recovery_terms, purchase.holder_key, max_recoveries);
                grant::issue(context, request, &validity).await
            }
        }
    }
}

fn grant_for(
    listing: Listing,
    terms: Option<Terms>,
    holder_key: String,
    max_invocations: i32,
) -> IssueGrantRequest {
    let (seller, tools) = (listing.seller, vec![listing.tool]);
    IssueGrantRequest { seller, tools, terms, max_invocations, holder_key, ..Default::default() }
}

impl Publish {
    fn sign(self) -> anyhow::Result<Listing> {
        let Self { seller, tool, file, price, currency, description, key } = self;
        let (digest, rail) = (input::read_json(&file, DEFAULT_DEPTH)?.digest(), Rail::ReversibleHold);
        let listing = finding::Listing { seller, tool, description, digest, price, currency, rail };
        Ok(Listing {
            signature: listing.sign(&keypair::read(&key)?).to_string(),
            seller: listing.seller.to_string(),
            tool: listing.tool.to_string(),
            description: listing.description,
            digest: digest.to_string(),
            price: price.units(),
            currency: listing.currency.to_string(),
            rail: common::v1::Rail::from(rail).into(),
            ..Listing::default()
        })
    }
}

fn describe(listing: &Listing) -> Record {
    Record::default()
        .with("listing_id", listing.listing_id.as_str())
        .with("finding_id", listing.finding_id.as_str())
        .with("seller", listing.seller.as_str())
        .with("tool", listing.tool.as_str())
        .with_text("description", &listing.description)
        .with("digest", listing.digest.as_str())
        .with("price", listing.price)
        .with("currency", listing.currency.as_str())
        .with("rail", listing.rail().word())
        .with("listing_key", listing.listing_key.as_str())
        .with("signature", listing.signature.as_str())
}
