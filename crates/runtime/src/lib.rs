//! What every Quittance service shares.
