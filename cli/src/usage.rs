//! Reads the command line, and writes the parts of its help that follow from an argument's type.

use std::any::TypeId;

use clap::{Arg, CommandFactory, FromArgMatches, error::ErrorKind, parser::ValueSource};
use quittance_formats::{AccountId, SellerId, ToolName};

use crate::{Cli, kind::KINDS};

const NAMES: [(TypeId, &str); 3] = [
    (TypeId::of::<AccountId>(), "The account's name"),
    (TypeId::of::<SellerId>(), "The seller's name"),
    (TypeId::of::<ToolName>(), "One of the seller's tools"),
];

pub fn command() -> clap::Command {
    fn with_help(command: clap::Command) -> clap::Command {
        command.mut_args(describe).mut_subcommands(with_help)
    }
    with_help(Cli::command())
}

fn describe(argument: Arg) -> Arg {
    if argument.get_help().is_some() {
        return argument;
    }
    let type_id = argument.get_value_parser().type_id();
    if let Some(kind) = KINDS.iter().find(|kind| type_id == kind.type_id) {
        argument.help(format!("The {}'s id, {}..., from `quittance {}`", kind.noun, kind.prefix, kind.source))
    } else if let Some((_, help)) = NAMES.iter().find(|(name, _)| type_id == *name) {
        argument.help(*help)
    } else {
        argument
    }
}

/// Returns the command, and its name as it was typed, such as `seller add`.
pub fn parse() -> Result<(Cli, String), clap::Error> {
    let matches = command().try_get_matches()?;
    let cli = Cli::from_arg_matches(&matches)?;
    let names = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    let name = names.map(|(name, _)| name).collect::<Vec<_>>().join(" ");

    // Passed over in silence, it would leave the command to work on the default folder or settings.
    if cli.command.works_on_a_folder() && matches.value_source("config") == Some(ValueSource::CommandLine) {
        let advice = format!(
            "`{name}` works on a data folder, and --config names a client's file; \
             give --data DIR, or --settings FILE for a quittance.toml\n"
        );
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, advice));
    }
    Ok((cli, name))
}
