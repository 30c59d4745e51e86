//! The question before a step that cannot be undone.

use std::io::{BufRead, Read, stdin};

use anyhow::ensure;

const MAX_ANSWER_BYTES: u64 = 64;

#[derive(clap::Args)]
pub struct Confirm {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Confirm {
    /// Fails unless the answer on standard input is yes.
    pub async fn ask(&self, question: String) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        eprint!("{question} This cannot be undone. [y/N] ");
        let read = || stdin().lock().take(MAX_ANSWER_BYTES).lines().next().transpose();
        let answer = tokio::task::spawn_blocking(read).await??.unwrap_or_default();
        let is_yes = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        ensure!(is_yes, "nothing was done: answer `y`, or give `--yes`");
        Ok(())
    }
}
