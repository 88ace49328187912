//! The one binary: the four services, and the commands that use them.
//!
//! Each group of commands is a module with a `run`, and a line in each of the two lists below.

mod account;
mod approval;
mod attestation;
mod audit;
mod authority;
mod bench;
mod books;
mod bounty;
mod call;
mod client;
mod completions;
mod deliver;
mod demo;
mod digest;
mod ending;
mod failure;
mod finding;
mod grant;
mod hold;
mod init;
mod input;
mod keypair;
mod keys;
mod kind;
mod market;
mod migrate;
mod operation;
mod operator;
mod output;
mod parallel;
mod payout;
mod period;
mod principal;
mod problem;
mod receipt;
mod refund;
mod request;
mod review;
mod run;
mod seller;
mod server;
mod status;
mod submission;
mod submit;
mod terms;
mod transfer;
mod upload;
mod usage;
mod watch;
mod word;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use client::{Client, ClientConfig};
use output::Output;
use quittance_formats::UserId;
use quittance_runtime::telemetry::{LogFormat, logs};
use tokio::runtime::Builder;
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const FIRST_STEPS: &str = "\
First steps:
  quittance demo           Watch paid and refused deliveries
  quittance up             Start the services, with their data in ./quittance-data
  quittance call --help    See a command's options";

/// Pay-on-delivery for marketplaces. Amounts are integers in a currency's smallest unit.
#[derive(Parser)]
#[command(name = "quittance", version, after_help = FIRST_STEPS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    /// Show a match, a mismatch, a replay and two SAT solutions, with no set-up
    Demo(demo::Command),
    /// Run all four services in one process
    Up(server::Up),
    /// Run one service
    Serve(server::Serve),
    /// Make the keys, certificates and principals of a real installation
    Init(init::Command),
    /// Bring the databases up to this version's format, and exit
    Migrate(migrate::Command),
    /// Say who may call: add and remove principals, and replace their credentials
    #[command(subcommand)]
    Principal(principal::Command),
    /// Make one paid call. Exits 0 if it is allowed, 3 on any other decision, and 1 on an error
    #[command(override_usage = call::USAGE)]
    Call(call::Command),
    /// Hand in a slow seller's output. Exits 0 if it is allowed, 3 on any other decision, and 1 on an error
    Deliver(deliver::Command),
    /// Open accounts, move money in and out, and read statements
    #[command(subcommand)]
    Account(account::Command),
    /// Hold money that is on its way out, until it is confirmed or has failed
    #[command(subcommand)]
    Payout(payout::Command),
    /// Look at deposits, withdrawals and payouts
    #[command(subcommand)]
    Transfer(transfer::Command),
    /// Show each account's opening balance, movements, fees and closing balance for a period
    Books(books::Command),
    /// Look at money that was set aside for calls
    #[command(subcommand)]
    Hold(hold::Command),
    /// Register, change, pause and remove sellers
    #[command(subcommand)]
    Seller(seller::Command),
    /// Sign a permission to buy, hand it on, see what is left of it, or revoke it
    #[command(subcommand)]
    Grant(grant::Command),
    /// Approve or reject calls that wait for it
    #[command(subcommand)]
    Approval(approval::Command),
    /// List a finding for sale, buy one, or recover one that was paid for
    #[command(subcommand)]
    Finding(finding::Command),
    /// Give back some or all of a charge. Exits 0 if it is applied, 3 if not, and 1 on an error
    Refund(refund::Command),
    /// Make a key for a grant's holder, or for a seller's listings
    #[command(subcommand)]
    Keypair(keypair::Command),
    /// Look at calls, fetch their receipts and outputs, and deal with stuck ones
    #[command(subcommand)]
    Operation(operation::Command),
    /// Print each operation that changes, with a cursor to resume from
    Watch(watch::Command),
    /// Publish problems and their verifiers, or try them with no server
    #[command(subcommand)]
    Problem(problem::Command),
    /// Offer a prize for a verified answer to a problem
    #[command(subcommand)]
    Bounty(bounty::Command),
    /// Submit an answer to a problem, and print its verification run
    Submit(submit::Command),
    /// Look at submissions and their verdicts, or withdraw one
    #[command(subcommand)]
    Submission(submission::Command),
    /// Look at verification runs and their logs; rerun, revoke and redact
    #[command(subcommand)]
    Run(run::Command),
    /// Review a submission
    #[command(subcommand)]
    Review(review::Command),
    /// Settle a stage by what an outside system found
    #[command(subcommand)]
    Attestation(attestation::Command),
    /// Print the digest of a JSON file
    Digest(digest::Command),
    /// Print the public keys, rotate the signing key, or mark one compromised
    Keys(keys::Command),
    /// Export receipts, and check them offline
    #[command(subcommand)]
    Receipt(receipt::Command),
    #[command(flatten)]
    Operator(operator::Command),
    /// Check the promises across the services, while they run. Exits 0 if they hold
    Audit(audit::Command),
    /// Measure paid calls a second, and check every one
    Bench(bench::Command),
    /// Print a completion script for your shell
    Completions(completions::Command),
}

impl Command {
    async fn run(self, context: &Context) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo(command) => command.run(context).await?,
            Self::Audit(command) => command.run(context).await?,
            Self::Bench(command) => command.run(context).await?,
            Self::Up(command) => command.run(context).await?,
            Self::Serve(command) => command.run(context).await?,
            Self::Init(command) => command.run(context)?,
            Self::Migrate(command) => command.run(context).await?,
            Self::Principal(command) => command.run(context).await?,
            Self::Completions(command) => command.run(context)?,
            Self::Call(command) => return command.run(context).await,
            Self::Deliver(command) => return command.run(context).await,
            Self::Account(command) => command.run(context).await?,
            Self::Payout(command) => command.run(context).await?,
            Self::Transfer(command) => command.run(context).await?,
            Self::Books(command) => command.run(context).await?,
            Self::Hold(command) => command.run(context).await?,
            Self::Seller(command) => command.run(context).await?,
            Self::Grant(command) => command.run(context).await?,
            Self::Approval(command) => command.run(context).await?,
            Self::Finding(command) => command.run(context).await?,
            Self::Refund(command) => return command.run(context).await,
            Self::Keypair(command) => command.run(context)?,
            Self::Operation(command) => command.run(context).await?,
            Self::Watch(command) => command.run(context).await?,
            Self::Problem(command) => command.run(context).await?,
            Self::Bounty(command) => return command.run(context).await,
            Self::Submit(command) => command.run(context).await?,
            Self::Submission(command) => command.run(context).await?,
            Self::Run(command) => command.run(context).await?,
            Self::Review(command) => command.run(context).await?,
            Self::Attestation(command) => command.run(context).await?,
            Self::Digest(command) => command.run(context)?,
            Self::Keys(command) => command.run(context).await?,
            Self::Receipt(command) => command.run(context).await?,
            Self::Operator(command) => command.run(context).await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn works_on_a_folder(&self) -> bool {
        match self {
            Self::Keys(command) => command.changes_the_key_file(),
            other => {
                other.is_server() || matches!(other, Self::Init(_) | Self::Migrate(_) | Self::Principal(_))
            }
        }
    }

    fn is_server(&self) -> bool {
        matches!(self, Self::Up(_) | Self::Serve(_))
    }
}

/// What every command is given.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Context {
    #[command(flatten)]
    out: Output,
    /// The client.toml with the services' addresses and your token, or its folder
    #[arg(long, global = true, env = "QUITTANCE_CONFIG", value_name = "FILE")]
    #[arg(default_value_os_t = ClientConfig::path_in(server::DEFAULT_FOLDER.as_ref()))]
    config: PathBuf,
    /// Act for this user, as a backend may
    #[arg(long = "as", global = true, value_name = "USER")]
    acting_for: Option<UserId>,
}

impl Context {
    fn connect(&self) -> anyhow::Result<Client> {
        ClientConfig::read(&self.config)?.connect(self.acting_for.as_ref())
    }
}

fn main() -> ExitCode {
    match usage::parse() {
        Ok((Cli { command, context }, name)) => {
            run(command, &context).unwrap_or_else(|error| failure::report(&error, &name, &context.config))
        }
        Err(usage) => failure::report_usage(&usage),
    }
}

fn run(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    // A server starts its log once it has read its settings.
    let mut runtime = if command.is_server() {
        Builder::new_multi_thread()
    } else {
        logs::start(LogFormat::Text, LevelFilter::WARN);
        Builder::new_current_thread()
    };
    raise_open_file_limit();

    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(command.run(context));
    // Dropping the runtime would wait for any name lookup that hangs.
    runtime.shutdown_background();
    outcome
}

/// Each call in flight to an HTTP seller takes a socket, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
