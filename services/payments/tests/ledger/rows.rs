//! A store in memory. Like the real one, it loads only the rows that commands name.

use std::collections::BTreeMap;

use quittance_formats::Timestamp;
use quittance_payments::domain::{Account, Command, Cutoff, Entry, Hold, Ledger, Outcome, Transfer};
use quittance_runtime::working_set::{Keyed, WorkingSet};

pub type Table<R> = BTreeMap<<R as Keyed>::Key, R>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub accounts: Table<Account>,
    pub holds: Table<Hold>,
    pub transfers: Table<Transfer>,
    pub cutoffs: Table<Cutoff>,
    pub entries: Vec<Entry>,
}

impl Rows {
    pub fn commit(&mut self, commands: &[Command], now: Timestamp) -> Vec<Outcome> {
        let holds = load(&self.holds, commands.iter().filter_map(Command::hold_key).cloned());
        let accounts = load(&self.accounts, commands.iter().flat_map(|command| command.account_keys(&holds)));
        let transfers = load(&self.transfers, commands.iter().filter_map(Command::transfer_key));
        let cutoffs = load(&self.cutoffs, commands.iter().filter_map(Command::cutoff_key));
        let mut ledger = Ledger { accounts, holds, transfers, cutoffs, entries: Vec::new() };
        let outcomes = commands.iter().map(|command| ledger.apply(command, now)).collect();
        save(&mut self.holds, &ledger.holds);
        save(&mut self.accounts, &ledger.accounts);
        save(&mut self.transfers, &ledger.transfers);
        save(&mut self.cutoffs, &ledger.cutoffs);
        self.entries.extend(ledger.entries);
        outcomes
    }

    pub fn apply(&mut self, command: Command, now: Timestamp) -> Outcome {
        self.commit(&[command], now).remove(0)
    }
}

pub fn load<R: Keyed + Clone>(table: &Table<R>, keys: impl Iterator<Item = R::Key>) -> WorkingSet<R> {
    keys.filter_map(|key| table.get(&key).cloned()).collect()
}

pub fn save<R: Keyed + Clone>(table: &mut Table<R>, rows: &WorkingSet<R>) {
    table.extend(rows.changes().map(|(_, row)| (row.key(), row.clone())));
}
