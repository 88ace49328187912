//! `completions`: scripts that teach a shell the commands and their options.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, Context};

#[derive(Args)]
pub struct Command {
    shell: Shell,
}

impl Command {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "quittance", &mut script);
        context.out.bytes(&script)
    }
}
