//! `--from` and `--to`: a span of time, as people type it.

use anyhow::ensure;
use clap::Args;
use quittance_formats::Timestamp;
use quittance_proto::convert;

/// The end is left out, so one period's `--to` is the next one's `--from`.
#[derive(Args, Clone, Copy)]
pub struct Period {
    /// From this time on: 2027-01, 2027-01-31 or 2027-01-31T09:30:00+01:00, in UTC unless it has an offset
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
    /// Up to this time, which is left out: January is --from 2027-01-01 --to 2027-02-01
    #[arg(long, value_name = "TIME")]
    to: Option<Timestamp>,
}

/// One end of a period, as the API takes it.
pub type Bound = Option<prost_types::Timestamp>;

impl Period {
    /// The start and the end.
    pub fn bounds(self) -> anyhow::Result<(Bound, Bound)> {
        if let (Some(from), Some(to)) = (self.from, self.to) {
            ensure!(
                from < to,
                "--to must be later than --from, because a period leaves its end out; for one day, give the next as --to"
            );
        }
        Ok((self.from.map(convert::timestamp), self.to.map(convert::timestamp)))
    }
}
