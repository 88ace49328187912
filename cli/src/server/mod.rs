//! `up` and `serve`: the services, in one process or in one each.

mod announce;
mod child;
mod environment;
pub mod folder;
mod process;
mod settings;
mod signals;

use anyhow::Context as _;
pub use child::{OwnServer, Started};
use clap::{Args, ValueEnum};
pub use process::listen;
use quittance_runtime::{telemetry::Telemetry, tls::Acceptor};
use settings::Options;
pub use settings::{DEFAULT_PORT, Installation, SETTINGS_FILE, Settings, Storage};
pub use signals::Signals;

use crate::{Context, output::Output};

pub const DEFAULT_FOLDER: &str = "quittance-data";

/// In the order of their ports.
#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    Admission,
    Payments,
    Verification,
    Signer,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::Admission, Self::Payments, Self::Verification, Self::Signer];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Args)]
pub struct Up {
    #[command(flatten)]
    options: Options,
    /// Also stop when stdin closes, so as never to outlive the process that started this one
    #[arg(long, hide = true)]
    until_stdin_closes: bool,
}

impl Up {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        self.serve(&Service::ALL, context.out).await
    }

    async fn serve(self, services: &[Service], out: Output) -> anyhow::Result<()> {
        let mut signals = Signals::catch()?;
        if self.until_stdin_closes {
            signals.include_end_of_stdin();
        }
        run(services, self.options.resolve()?, signals, out).await
    }
}

#[derive(Args)]
pub struct Serve {
    /// The service to run
    service: Service,
    #[command(flatten)]
    process: Up,
}

impl Serve {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        self.process.serve(&[self.service], context.out).await
    }
}

async fn run(services: &[Service], settings: Settings, signals: Signals, out: Output) -> anyhow::Result<()> {
    let names: Vec<_> = services.iter().map(|service| service.name()).collect();
    let tls = settings.tls.as_ref().map(|files| Acceptor::open(files, settings.require_client_certificate));
    let tls = tls.transpose().context("the settings of `[tls]`")?;
    let telemetry = Telemetry::start(&settings.telemetry, &names, tls.clone()).await?;
    let outcome = process::run(services, settings, tls, signals, out).await;
    telemetry.stop().await;
    outcome
}
