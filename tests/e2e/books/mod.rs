//! Fees, payouts, the books and their exports.

mod exports;
mod fees;
mod periods;
mod transfers;

use quittance_formats::Timestamp;
use quittance_runtime::now;
use serde_json::Value;

use crate::harness::{Market, eventually};

/// A time after all that has happened, and before all that is still to come.
pub async fn boundary() -> Timestamp {
    let after =
        async |time| eventually("the clock moves", async || Some(now()).filter(|now| *now > time)).await;
    // PostgreSQL rounds its clock to the nearest millisecond.
    let boundary = after(after(now()).await).await;
    after(boundary).await;
    boundary
}

impl Market {
    /// What a command that succeeds prints under `--json`.
    async fn ask(&self, line: &str) -> Value {
        self.cli(&format!("{line} --json")).await.succeeds().json()
    }

    /// One field of each item in a list, as JSON.
    async fn column(&self, line: &str, list: &str, field: &str) -> Value {
        self.ask(line).await[list].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
    }

    async fn set_fee(&self, basis_points: i32, fixed: i64) {
        let seller = format!("acme --replace --payee bob --url {}", self.seller.url());
        let seller =
            self.ask(&format!("seller add {seller} --fee-bps {basis_points} --fee-fixed {fixed}")).await;
        assert_eq!((&seller["fee_bps"], &seller["fee_fixed"]), (&basis_points.into(), &fixed.into()));
    }
}
