//! Canonical JSON, digests, money, grants and receipts, with no I/O.
