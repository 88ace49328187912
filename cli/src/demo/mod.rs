//! `demo`: a match, a mismatch, a replay and two SAT solutions, on the real services in a scratch folder.

pub mod sat;
mod seller;

use anyhow::{Context as _, ensure};
use clap::{Args, Subcommand};
use quittance_formats::{constraint::Constraint, keys::KeySet, receipt::Receipt};
use quittance_proto::{
    admission::v1::{Decision, InvokeRequest, InvokeResponse, Seller},
    payments::v1::GetAccountRequest,
};
use seller::{GUESS, REPORT, SOLVE, STALE, Tool};

use crate::{
    Context, call,
    client::Client,
    market,
    output::{Output, Record},
    server, terms,
    word::Word,
};

const FUNDS: i64 = 1000;
const PRICE: i64 = 100;

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    /// Run only the sample HTTP seller, and print its tools and their digests
    Seller {
        /// Its port on loopback; 0 picks a free one
        #[arg(long, default_value_t = 9000)]
        port: u16,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        if let Some(Part::Seller { port }) = self.part {
            return seller::run(port, context.out).await;
        }
        let scratch = tempfile::Builder::new().prefix("quittance-demo-").tempdir()?;
        server::OwnServer::in_folder(scratch.path())
            .run(async |started| tell(started.client, context.out).await)
            .await
    }
}

async fn tell(client: Client, out: Output) -> anyhow::Result<()> {
    let (listener, url) = market::listen(0)?;
    tokio::spawn(seller::serve(listener));
    market::open_account(&client, "alice", "USD", FUNDS).await?;
    market::open_account(&client, "bob", "USD", 0).await?;
    let acme =
        Seller { seller_id: "acme".into(), url: url.clone(), payee: "bob".into(), ..Seller::default() };
    market::register(&client, acme).await?;

    let promised = REPORT.digest().context("the report has no digest")?;
    let (keys, constraint) = (client.keys().await?, Constraint::OutputDigestSha256(promised));
    let mut demo = Demo { keys, client, constraint, sales: 1, out };
    out.say(format_args!(
        "Admission, payments, verification and the signer are running.\n\
         Alice has {FUNDS} cents. Bob sells a report for {PRICE} at {url}, and has promised\n\
         that its digest is {promised}."
    ))?;

    out.say("\n1. A match: Bob delivers the report, so he is paid.")?;
    let (paid, matched) = demo.buy("order-1", &REPORT, Decision::Allow).await?;
    out.say("\n2. A mismatch: Bob delivers last quarter's, so Alice pays nothing and gets nothing.")?;
    let (_, mismatched) = demo.buy("order-2", &STALE, Decision::Deny).await?;
    out.say("\n3. A replay: Alice sends her first request again, and no money moves.")?;
    let (again, replayed) = demo.buy("order-1", &REPORT, Decision::Allow).await?;
    ensure!(again == paid, "the replay differs from the first answer");

    out.say("   replay    the same receipt and output, byte for byte")?;

    (demo.constraint, demo.sales) =
        (terms::verified_by(sat::publish(&demo.client, None).await?.revision, None), 2);
    out.say(
        "\n4. A verified result: Alice wants a formula satisfied, and cannot know the answer's digest.\n   \
         She publishes a checker, which accepts Bob's assignment in a sandbox, so he is paid.",
    )?;
    let (_, verified) = demo.buy("order-3", &SOLVE, Decision::Allow).await?;
    out.say("\n5. A refuted one: Bob guesses, a clause is false, and Alice pays nothing.")?;
    let (_, refuted) = demo.buy("order-4", &GUESS, Decision::Deny).await?;

    let story =
        Record::default().with("match", matched).with("mismatch", mismatched).with("replay", replayed);
    out.either(
        &story.with("verified", verified).with("refuted", refuted),
        "\nThe demo's data is deleted now. `quittance up` starts a system that keeps yours.",
    )
}

struct Demo {
    client: Client,
    keys: KeySet,
    constraint: Constraint,
    /// How many calls should have been paid for, after the next.
    sales: i64,
    out: Output,
}

impl Demo {
    /// Makes one call, and shows what came of it.
    async fn buy(
        &self,
        request_id: &str,
        tool: &Tool,
        expected: Decision,
    ) -> anyhow::Result<(InvokeResponse, Record)> {
        let request = InvokeRequest {
            request_id: request_id.into(),
            seller: "acme".into(),
            tool: tool.name.into(),
            terms: Some(terms::inline("alice".into(), PRICE, [self.constraint.clone()])),
            ..InvokeRequest::default()
        };
        let answer = self.client.admission().invoke(request).await?.into_inner();
        let operation = answer.operation.as_ref().context("the answer has no operation")?;
        let ending = operation.ending.as_ref().context("the call did not end")?;
        let (seal, receipt) =
            Receipt::verify(&ending.receipt, &self.keys).context("the receipt does not verify")?;
        let (alice, bob) = (self.available("alice").await?, self.available("bob").await?);
        self.out.say(format_args!(
            "   decision  {} ({}), charged {}\n   \
                digest    {}\n   \
                run       {}\n   \
                output    {}\n   \
                receipt   {:.16}, verified against the published keys\n   \
                balances  alice {alice}, bob {bob}",
            ending.decision().word(),
            operation.state().word(),
            receipt.metadata.financial.cost_charged,
            receipt.content_hash,
            ending.run_id,
            answer.output.as_deref().unwrap_or("withheld"),
            seal.id,
        ))?;
        ensure!(
            ending.decision() == expected,
            "the decision should be {}: {}",
            expected.word(),
            ending.reason
        );
        ensure!((alice, bob) == (FUNDS - self.sales * PRICE, self.sales * PRICE), "the balances are wrong");

        let balances = Record::default().with("alice", alice).with("bob", bob);
        let record = call::describe(&answer, true)?.with("balances", balances);
        Ok((answer, record))
    }

    async fn available(&self, name: &str) -> anyhow::Result<i64> {
        let answer =
            self.client.payments().get_account(GetAccountRequest { account_id: name.into() }).await?;
        Ok(answer.into_inner().account.unwrap_or_default().available)
    }
}
