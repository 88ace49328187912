//! Checks deliveries and keeps their VerificationRuns.
