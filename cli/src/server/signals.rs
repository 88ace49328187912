//! Requests to stop.

use std::io;

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
};

/// Catches SIGTERM and Ctrl-C from the moment that it is made.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    end_of_stdin: mpsc::Receiver<()>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            end_of_stdin: mpsc::channel(1).1,
        })
    }

    pub(super) fn include_end_of_stdin(&mut self) {
        let (ended, end_of_stdin) = mpsc::channel(1);
        self.end_of_stdin = end_of_stdin;
        std::thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            ended.blocking_send(())
        });
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            Some(()) = self.end_of_stdin.recv() => {}
        }
    }
}
