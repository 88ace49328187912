//! The benchmark's marketplace, the calls that it makes, and the answers that they must get.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use quittance_formats::{
    Digest, Hex, RevisionId,
    constraint::Constraint,
    grant::{self, Chain, Grant, Holder, Intent},
    keys::Sign,
    receipt::Receipt,
};
use quittance_proto::{
    admission::v1::{
        Decision, InvokeRequest, InvokeResponse, IssueGrantRequest, OperationState, Protocol, Seller, Terms,
    },
    convert,
    payments::v1::ListAccountsRequest,
};
use quittance_signer::keyring::SigningKey;

use super::{
    goods,
    seller::{Shop, TOOL},
};
use crate::{client::Client, market, terms};

const PAYEES: usize = 10;
const PRICE: i64 = 100;
const MISMATCH_RATE: f64 = 0.1;
/// Shared among the payers, on each run.
const FUNDS: i64 = 1_000_000_000_000;
/// A currency of its own keeps the benchmark's money apart from any that is real.
const CURRENCY: &str = "BENCH";
const PAYER: &str = "bench-payer-";
const PAYEE: &str = "bench-payee-";
const SELLER: &str = "bench-seller-";
const SETUP_CONCURRENCY: usize = 64;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Workload")]
pub struct Shape {
    /// How many accounts pay
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    payers: u32,
    /// About how large each output is
    #[arg(long, value_name = "BYTES", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(..=128 << 20))]
    output_bytes: u32,
    /// How long the seller takes over each call
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    seller_delay: Duration,
    /// Sellers speak plain HTTP, not gRPC
    #[arg(long)]
    http: bool,
    /// Call with grants, two for each payer, not with inline terms
    #[arg(long)]
    grants: bool,
    /// Pay for output that satisfies a JSON Schema, not for output with a digest
    #[arg(long)]
    schema: bool,
    /// Like --grants, but each is bound to a key and delegated this many times, and each call is signed
    #[arg(long, value_name = "DEPTH", value_parser = clap::value_parser!(u8).range(..=i64::from(grant::MOST_DEPTH)))]
    delegations: Option<u8>,
}

pub struct Workload {
    client: Client,
    shop: Arc<Shop>,
    payers: usize,
    /// Keeps this run's request ids apart from those of earlier runs on the same store.
    run: Hex<4>,
    /// For each payer, a token that expects the wrong digest and one that expects the right one.
    grants: Vec<[Token; 2]>,
    /// The key that every grant is bound to, and how often each is delegated.
    holder: Option<(SigningKey, u8)>,
    /// A schema that no report satisfies, and one that they all do.
    schemas: Option<[RevisionId; 2]>,
    opening: Books,
}

struct Token {
    text: String,
    grant_id: Digest,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub number: usize,
    payer: usize,
    seller: usize,
    item: usize,
    pub matches: bool,
}

impl Workload {
    pub async fn set_up(client: Client, shape: &Shape) -> anyhow::Result<Self> {
        let shop = Shop::new(goods::catalogue(shape.output_bytes as usize)?, shape.seller_delay);
        let protocol = if shape.http { Protocol::Http } else { Protocol::Grpc };
        let url = shop.clone().open(protocol)?;
        let timeout = Some(convert::duration(shape.seller_delay.saturating_add(Duration::from_secs(30))));
        for n in 0..PAYEES {
            let (seller_id, payee) = (format!("{SELLER}{n}"), format!("{PAYEE}{n}"));
            market::open_account(&client, &payee, CURRENCY, 0).await?;
            let seller = Seller {
                seller_id,
                payee,
                url: url.clone(),
                protocol: protocol.into(),
                timeout,
                ..Seller::default()
            };
            market::register(&client, seller).await?;
        }
        let (payers, funds) = (shape.payers as usize, FUNDS / i64::from(shape.payers));
        for_each(0..payers, async |n| {
            market::open_account(&client, &format!("{PAYER}{n}"), CURRENCY, funds).await
        })
        .await?;

        let publish = async |required| terms::publish_schema(&client, &goods::schema(required)).await;
        let schemas =
            if shape.schema { Some([publish("appendix").await?, publish("rows").await?]) } else { None };
        let opening = Books::read(&client).await?;
        let holder = Some(SigningKey::from_seed(Hex(rand::random()))?).zip(shape.delegations);
        let mut workload = Self {
            client,
            shop,
            payers,
            run: Hex(rand::random()),
            grants: Vec::new(),
            holder,
            schemas,
            opening,
        };
        if shape.grants || shape.delegations.is_some() {
            let both =
                async |payer| Ok([workload.issue(payer, false).await?, workload.issue(payer, true).await?]);
            workload.grants = for_each(0..payers, both).await?;
        }
        Ok(workload)
    }

    pub fn call(&self, number: usize) -> Call {
        let (payer, matches) = (number % self.payers, !rand::random_bool(MISMATCH_RATE));
        if self.grants.is_empty() {
            Call {
                number,
                payer,
                seller: rand::random_range(..PAYEES),
                item: number % self.shop.goods.len(),
                matches,
            }
        } else {
            Call { number, ..self.granted_call(payer, matches) }
        }
    }

    /// A grant fixes its seller and its digest, so under grants each payer always buys the same thing.
    fn granted_call(&self, payer: usize, matches: bool) -> Call {
        Call { number: 0, payer, seller: payer % PAYEES, item: payer % self.shop.goods.len(), matches }
    }

    fn terms(&self, call: Call) -> Terms {
        let expected = &self.shop.goods[(call.item + usize::from(!call.matches)) % self.shop.goods.len()];
        let constraint = match self.schemas {
            Some(schemas) => terms::verified_by(schemas[usize::from(call.matches)], None),
            None => Constraint::OutputDigestSha256(expected.digest),
        };
        terms::inline(format!("{PAYER}{}", call.payer), PRICE, [constraint])
    }

    async fn issue(&self, payer: usize, matches: bool) -> anyhow::Result<Token> {
        let call = self.granted_call(payer, matches);
        let request = IssueGrantRequest {
            request_id: self.run.to_string(),
            seller: format!("{SELLER}{}", call.seller),
            tools: vec![TOOL.into()],
            holder_key: self.holder.as_ref().map_or_default(|(key, _)| key.public_key().to_string()),
            max_depth: self.holder.as_ref().map_or(0, |(_, depth)| (*depth).into()),
            terms: Some(self.terms(call)),
            max_invocations: i32::MAX,
            max_total: None,
            expire_time: Some(convert::timestamp(quittance_runtime::now() + Duration::from_hours(24))),
        };
        let mut chain =
            Chain::decode(&self.client.admission().issue_grant(request).await?.into_inner().token)?;
        if let Some((key, depth)) = &self.holder {
            for max_depth in (0..*depth).rev() {
                let holder = Some(Holder { key: key.public_key(), max_depth });
                chain = Chain::decode(&chain.delegate(Grant { holder, ..chain.leaf().clone() }, key)?)?;
            }
        }
        Ok(Token { text: chain.to_string(), grant_id: chain.leaf().id() })
    }

    fn prove(&self, request: &InvokeRequest, token: &Token) -> Option<String> {
        let (key, _) = self.holder.as_ref()?;
        let call = grant::Call {
            // The arguments are written in canonical form.
            arguments_sha256: Digest::of(&request.arguments),
            grant_id: token.grant_id,
            max_price: None,
            must_prepay: false,
            request_id: &request.request_id.parse().ok()?,
            tool: &request.tool.parse().ok()?,
        };
        Some(Intent::Invoke(call).sign(key).to_string())
    }

    pub async fn invoke(&self, call: Call) -> Result<InvokeResponse, tonic::Status> {
        let grant = self.grants.get(call.payer).map(|tokens| &tokens[usize::from(call.matches)]);
        let mut request = InvokeRequest {
            request_id: format!("{}-{}", self.run, call.number),
            seller: format!("{SELLER}{}", call.seller),
            tool: TOOL.into(),
            arguments: format!(r#"{{"item":{}}}"#, call.item),
            terms: grant.is_none().then(|| self.terms(call)),
            grants: grant.iter().map(|token| token.text.clone()).collect(),
            ..InvokeRequest::default()
        };
        request.holder_proof = grant.and_then(|token| self.prove(&request, token)).unwrap_or_default();
        Ok(self.client.admission().invoke(request).await?.into_inner())
    }

    /// Checks the decision, the charge and the output of one ended call.
    pub fn check(&self, call: Call, answer: &InvokeResponse) -> anyhow::Result<()> {
        let operation = answer.operation.as_ref().context("an answer has no operation")?;
        let ending = operation.ending.as_ref().context("a call did not end")?;
        let expected = if call.matches {
            (OperationState::Completed, Decision::Allow, "", PRICE)
        } else {
            let guard = if self.schemas.is_some() { "verification" } else { "delivery_contract" };
            (OperationState::DeniedAfterDelivery, Decision::Deny, guard, 0)
        };
        let (id, found) = (
            &operation.operation_id,
            (operation.state(), ending.decision(), ending.guard.as_str(), ending.charged),
        );
        ensure!(found == expected, "{id} ended as {found:?}, not as {expected:?}: {}", ending.reason);
        let output = call.matches.then(|| self.shop.goods[call.item].canonical.as_bytes());
        ensure!(answer.output.as_deref().map(str::as_bytes) == output, "{id} came with the wrong output");
        Ok(())
    }

    /// Each receipt must verify, and each request must get the same answer again.
    pub async fn replay(&self, samples: &[(Call, String)]) -> anyhow::Result<()> {
        let keys = self.client.keys().await?;
        for (call, receipt) in samples {
            let (_, verified) = Receipt::verify(receipt, &keys).context("a receipt does not verify")?;
            let id = verified.metadata.quittance.operation_id;
            ensure!(
                verified.content_hash == self.shop.goods[call.item].digest,
                "the receipt of {id} is for another output"
            );
            let again = self.invoke(*call).await?;
            self.check(*call, &again)?;
            let replayed =
                again.operation.and_then(|operation| operation.ending).map(|ending| ending.receipt);
            ensure!(replayed.as_ref() == Some(receipt), "the replay of {id} has another receipt");
        }
        Ok(())
    }

    /// The ledger and the seller must agree with what the buyers saw.
    pub async fn reconcile(&self, ended: u64, matched: u64) -> anyhow::Result<()> {
        let dispatched = self.shop.calls();
        ensure!(dispatched == ended, "the seller was called {dispatched} times for {ended} calls");
        let paid = PRICE * i64::try_from(matched)?;
        let expected =
            Books { payers: self.opening.payers - paid, payees: self.opening.payees + paid, held: 0 };
        let found = Books::read(&self.client).await?;
        ensure!(found == expected, "the ledger says {found:?}, and the buyers {expected:?}");
        Ok(())
    }
}

async fn for_each<T>(
    numbers: std::ops::Range<usize>,
    task: impl AsyncFn(usize) -> anyhow::Result<T>,
) -> anyhow::Result<Vec<T>> {
    stream::iter(numbers).map(|n| task(n)).buffered(SETUP_CONCURRENCY).try_collect().await
}

#[derive(Debug, Default, PartialEq)]
struct Books {
    payers: i64,
    payees: i64,
    held: i64,
}

impl Books {
    async fn read(client: &Client) -> anyhow::Result<Self> {
        let (mut books, mut page_token) = (Self::default(), String::new());
        loop {
            let request = ListAccountsRequest { page_size: 1000, page_token, currency: CURRENCY.into() };
            let page = client.payments().list_accounts(request).await?.into_inner();
            for account in page.accounts {
                books.held += account.held;
                if account.account_id.starts_with(PAYER) {
                    books.payers += account.available;
                } else if account.account_id.starts_with(PAYEE) {
                    books.payees += account.available;
                }
            }
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(books);
            }
        }
    }
}
