//! The log, on stderr.

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::LogFormat;

/// Logs from `level` up, unless `RUST_LOG` says otherwise. A process calls this once.
pub fn start(format: LogFormat, level: LevelFilter) {
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::builder().with_default_directive(level.into()).from_env_lossy())
        .with_writer(stderr)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => {
            log.with_ansi(stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init();
        }
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
