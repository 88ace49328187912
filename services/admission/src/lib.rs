//! Admits paid calls and drives each to its receipt.
