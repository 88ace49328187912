//! A line on stderr that says how far long work has come. Only a terminal gets it.

use std::{
    io::{self, IsTerminal},
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// For work of unknown length. It is cleared when it is dropped; print through its `suspend` until then.
pub fn spinner() -> ProgressBar {
    start(None, "{spinner} {elapsed} {wide_msg}")
}

/// Like [`spinner`], for work whose position counts up to `length`.
pub fn bar(length: u64) -> ProgressBar {
    start(Some(length), "{wide_bar} {msg}, {eta} left")
}

fn start(length: Option<u64>, template: &str) -> ProgressBar {
    let progress = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
        .with_style(ProgressStyle::with_template(template).expect("the templates are ours"))
        .with_finish(ProgressFinish::AndClear);
    if io::stderr().is_terminal() {
        let unless_dropped = progress.downgrade();
        thread::spawn(move || {
            thread::sleep(DELAY);
            if let Some(progress) = unless_dropped.upgrade() {
                progress.set_draw_target(ProgressDrawTarget::stderr());
                progress.enable_steady_tick(TICK);
            }
        });
    }
    progress
}
