//! Fees, payouts, the books and their exports.

mod fees;

use serde_json::Value;

use crate::harness::Market;

impl Market {
    /// What a command that succeeds prints under `--json`.
    async fn ask(&self, line: &str) -> Value {
        self.cli(&format!("{line} --json")).await.succeeds().json()
    }

    async fn set_fee(&self, basis_points: i32, fixed: i64) {
        let seller = format!("acme --replace --payee bob --url {}", self.seller.url());
        let seller =
            self.ask(&format!("seller add {seller} --fee-bps {basis_points} --fee-fixed {fixed}")).await;
        assert_eq!((&seller["fee_bps"], &seller["fee_fixed"]), (&basis_points.into(), &fixed.into()));
    }
}
