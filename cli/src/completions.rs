//! `completions`: scripts that teach a shell the commands and their options.

use clap::Args;
use clap_complete::Shell;

use crate::{Context, usage};

#[derive(Args)]
pub struct Command {
    /// The shell that reads the script
    shell: Shell,
}

impl Command {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut usage::command(), "quittance", &mut script);
        context.out.bytes(&script)
    }
}
