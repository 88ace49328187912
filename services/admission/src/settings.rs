//! What an operator can set: the `[admission]` table.

use std::{collections::HashMap, num::NonZeroU32, time::Duration};

use anyhow::ensure;
use quittance_formats::{Tenant, json};
use quittance_runtime::MAX_INTERNAL_MESSAGE_BYTES;
use serde::Deserialize;

use crate::domain::Policy;

const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub max_output_bytes: usize,
    pub max_arguments_bytes: usize,
    pub max_depth: usize,
    /// How long a driver has for one step, beyond a seller's timeout, before another takes over.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// How much longer than its seller's timeout a hold lasts.
    #[serde(with = "humantime_serde")]
    pub hold_margin: Duration,
    /// How long a call waits for an approver.
    #[serde(with = "humantime_serde")]
    pub approval_timeout: Duration,
    /// How long after its preflight a call can be made.
    #[serde(with = "humantime_serde")]
    pub nonce_lifetime: Duration,
    /// The longest that money may wait for a verifier or a bounty's winner.
    #[serde(with = "humantime_serde")]
    pub longest_hold: Duration,
    /// How long arguments and outputs are kept after the ending.
    #[serde(with = "humantime_serde")]
    pub retention: Duration,
    pub stuck_after_failures: u32,
    /// New calls are refused while this many are under way and not waiting for a seller.
    pub max_busy_calls: usize,
    /// Half is for arguments and half for outputs. One seller can take half of each.
    pub max_bytes_in_flight: usize,
    /// Each tenant's rate on one replica, with bursts of one second's worth.
    pub calls_per_second: Option<NonZeroU32>,
    /// Rates for single tenants, in place of `calls_per_second`.
    pub tenant_calls_per_second: HashMap<Tenant, NonZeroU32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_output_bytes: 16 << 20,
            max_arguments_bytes: 1 << 20,
            max_depth: json::DEFAULT_DEPTH,
            lease: Duration::from_secs(10),
            hold_margin: Duration::from_mins(15),
            approval_timeout: DAY,
            nonce_lifetime: Duration::from_mins(1),
            longest_hold: 366 * DAY,
            retention: 30 * DAY,
            stuck_after_failures: 12,
            max_busy_calls: 1024,
            max_bytes_in_flight: 512 << 20,
            calls_per_second: None,
            tenant_calls_per_second: HashMap::new(),
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let largest_payload = MAX_INTERNAL_MESSAGE_BYTES / 2;
        let counts = [
            ("max_output_bytes", self.max_output_bytes, largest_payload),
            ("max_arguments_bytes", self.max_arguments_bytes, largest_payload),
            ("max_depth", self.max_depth, json::MOST_DEPTH),
            ("max_busy_calls", self.max_busy_calls, 1 << 20),
            ("max_bytes_in_flight", self.max_bytes_in_flight, 1 << 40),
            ("stuck_after_failures", self.stuck_after_failures as usize, 1 << 20),
        ];
        for (key, value, most) in counts {
            ensure!((1..=most).contains(&value), "`admission.{key}` must be from 1 to {most}, not {value}");
        }
        for (key, value) in [
            ("lease", self.lease),
            ("hold_margin", self.hold_margin),
            ("nonce_lifetime", self.nonce_lifetime),
        ] {
            ensure!(
                (Duration::from_millis(100)..=DAY).contains(&value),
                "`admission.{key}` must be from 100ms to 1day"
            );
        }
        ensure!(
            (Duration::from_millis(100)..=365 * DAY).contains(&self.approval_timeout),
            "`admission.approval_timeout` must be from 100ms to 365days"
        );
        Ok(())
    }

    pub(crate) fn policy(&self) -> Policy {
        Policy {
            lease: self.lease,
            hold_margin: self.hold_margin,
            nonce_lifetime: self.nonce_lifetime,
            longest_hold: self.longest_hold,
            stuck_after_failures: self.stuck_after_failures,
        }
    }
}
