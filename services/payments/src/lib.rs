//! Accounts, holds and a double-entry ledger.
