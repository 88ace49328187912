//! Signs receipts and grants, and publishes the keys.
