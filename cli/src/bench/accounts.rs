//! The benchmark's payers and payees, and what the ledger says of them.

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use quittance_proto::payments::v1::ListAccountsRequest;

use crate::{client::Client, market};

pub const PRICE: i64 = 100;
/// Shared among the payers, on each run.
const FUNDS: i64 = 1_000_000_000_000;
/// A currency of its own keeps the benchmark's money apart from any that is real.
const CURRENCY: &str = "BENCH";
const PAYER: &str = "bench-payer-";
const PAYEE: &str = "bench-payee-";
const SETUP_CONCURRENCY: usize = 64;

pub struct Accounts {
    pub payers: Vec<String>,
    pub payees: Vec<String>,
    opening: Totals,
}

#[derive(Debug, Default, PartialEq)]
struct Totals {
    payers: i64,
    payees: i64,
    held: i64,
}

impl Accounts {
    pub async fn open(client: &Client, payers: u32, payees: u32) -> anyhow::Result<Self> {
        let open = async |prefix, count: u32, funds| {
            for_each(count as usize, async |n| {
                let name = format!("{prefix}{n}");
                market::open_account(client, &name, CURRENCY, funds).await.map(|()| name)
            })
            .await
        };
        Ok(Self {
            payers: open(PAYER, payers, FUNDS / i64::from(payers)).await?,
            payees: open(PAYEE, payees, 0).await?,
            opening: Totals::read(client).await?,
        })
    }

    /// The price must have gone from payers to payees exactly `sales` times, and nothing be held.
    pub async fn reconcile(&self, client: &Client, sales: usize) -> anyhow::Result<()> {
        let paid = PRICE * i64::try_from(sales)?;
        let expected =
            Totals { payers: self.opening.payers - paid, payees: self.opening.payees + paid, held: 0 };
        let found = Totals::read(client).await?;
        ensure!(found == expected, "the ledger says {found:?}, and the buyers {expected:?}");
        Ok(())
    }
}

impl Totals {
    async fn read(client: &Client) -> anyhow::Result<Self> {
        let (mut totals, mut page_token) = (Self::default(), String::new());
        loop {
            let request = ListAccountsRequest { page_size: 1000, page_token, currency: CURRENCY.into() };
            let page = client.payments().list_accounts(request).await?.into_inner();
            for account in page.accounts {
                totals.held += account.held;
                if account.account_id.starts_with(PAYER) {
                    totals.payers += account.available;
                } else if account.account_id.starts_with(PAYEE) {
                    totals.payees += account.available;
                }
            }
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(totals);
            }
        }
    }
}

/// Sets `count` things up, several at a time.
pub async fn for_each<T>(
    count: usize,
    task: impl AsyncFn(usize) -> anyhow::Result<T>,
) -> anyhow::Result<Vec<T>> {
    stream::iter(0..count).map(|n| task(n)).buffered(SETUP_CONCURRENCY).try_collect().await
}
