//! What processes use, as Linux reports it under `/proc`. Elsewhere these figures are left out.

use std::{fs, time::Duration};

/// `/proc` counts processor time in hundredths of a second, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

/// Totals for some processes and all their descendants.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Resident memory, with each shared page counted once (PSS).
    pub resident_kib: u64,
    pub processor: Duration,
    pub bytes_written: u64,
}

impl Usage {
    pub fn of_families(pids: &[u32]) -> Option<Self> {
        let mut family = pids.to_vec();
        let mut visited = 0;
        while let Some(&pid) = family.get(visited) {
            family.extend(children(pid));
            visited += 1;
        }
        family.sort_unstable();
        family.dedup();
        family.into_iter().filter_map(Self::of).reduce(|sum, each| Self {
            resident_kib: sum.resident_kib + each.resident_kib,
            processor: sum.processor + each.processor,
            bytes_written: sum.bytes_written + each.bytes_written,
        })
    }

    pub fn of(pid: u32) -> Option<Self> {
        let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).ok();
        let figure = |name: &str, label: &str| {
            read(name)?
                .lines()
                .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
        };
        // User and system time are the 12th and 13th fields after the name, which may itself hold spaces.
        let stat = read("stat")?;
        let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        Some(Self {
            resident_kib: figure("smaps_rollup", "Pss:")?,
            processor: TICK * ticks.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?,
            bytes_written: figure("io", "write_bytes:").unwrap_or_default(),
        })
    }

    /// What was used since `earlier`, and the memory that is in use now.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            resident_kib: self.resident_kib,
            processor: self.processor.saturating_sub(earlier.processor),
            bytes_written: self.bytes_written.saturating_sub(earlier.bytes_written),
        }
    }
}

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}
