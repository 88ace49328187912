//! Keeps the ledger in a database. No rule lives here.

mod accounts;
pub mod audit;
mod cards;
mod entries;
mod holds;
mod statement;
mod transfers;

pub use accounts::list_accounts;
pub use cards::{due_cards, set_card_aside};
pub use entries::Link;
pub use holds::{due_holds, list_holds};
use quittance_runtime::{
    db::{DbError, Schema, Transaction},
    writer::Store,
};
pub use statement::Statement;
pub use transfers::{TransferFilter, list_transfers};

use crate::domain::{Command, Ledger, Outcome};

pub const SCHEMA: Schema =
    Schema { service: "payments", migrations: &[include_str!("../../migrations/1_ledger.sql")] };

pub struct LedgerStore;

impl Store for LedgerStore {
    type Command = Command;
    type Outcome = Outcome;

    const NAME: &'static str = "payments.commit";

    async fn apply(
        &self,
        transaction: &mut Transaction,
        commands: &[Command],
    ) -> Result<Vec<Outcome>, DbError> {
        let mut ledger = load(transaction, commands).await?;
        let now = transaction.now();
        let outcomes = commands.iter().map(|command| ledger.apply(command, now)).collect();
        transaction.save(&ledger.holds).await?;
        transaction.save(&ledger.accounts).await?;
        transaction.save(&ledger.transfers).await?;
        transaction.save(&ledger.cutoffs).await?;
        entries::append(transaction, &ledger.entries).await?;
        statement::add_bookmarks(transaction, &ledger).await?;
        crate::metrics::count_money(transaction, &ledger);
        Ok(outcomes)
    }
}

/// Every replica locks in this order. Transfers come after accounts: a duplicate that waited for the
/// account must see the transfer that it waited for, and not only the balance that it left.
async fn load(transaction: &mut Transaction, commands: &[Command]) -> Result<Ledger, DbError> {
    let holds = transaction.load(commands.iter().filter_map(Command::hold_key).cloned().collect()).await?;
    let cutoffs = transaction.load(commands.iter().filter_map(Command::cutoff_key).collect()).await?;
    let account_keys = commands.iter().flat_map(|command| command.account_keys(&holds)).collect();
    let accounts = transaction.load(account_keys).await?;
    let transfers = transaction.load(commands.iter().filter_map(Command::transfer_key).collect()).await?;
    Ok(Ledger { accounts, holds, transfers, cutoffs, entries: Vec::new() })
}
