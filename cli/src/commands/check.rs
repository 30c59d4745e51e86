//! `check`.

use std::io::{self, Write, stdout};

use anyhow::ensure;
use spillway_analytics::lake::CheckDepth;
use spillway_stream_workers::control::check::Checker;
use spillway_stream_workers::control::check::findings::{CheckOptions, Finding, Findings};

use super::progress;

#[derive(clap::Args)]
pub struct Check {
    /// Rebuild what the log still holds
    #[arg(long)]
    pub repair: bool,
    /// Also give up the rows and the pastes that it no longer holds, so that the rest can be used
    #[arg(long, requires = "repair")]
    accept_loss: bool,
    /// Check only these: bodies, snapshots, or a table's name
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    only: Vec<String>,
    #[arg(long)]
    json: bool,
}

impl Check {
    pub async fn run(self, checker: &Checker) -> anyhow::Result<()> {
        let Self { repair, accept_loss, only, json } = self;
        let options = CheckOptions { only, depth: CheckDepth::Contents, repair, accept_loss };
        let findings = progress::during("Checking", checker.check(&options)).await?;
        if json {
            writeln!(stdout(), "{}", serde_json::to_string_pretty(&findings)?)?;
        } else {
            print(&findings)?;
        }
        let hint = if repair { "" } else { ": `spillway check --repair` rebuilds what the log still holds" };
        ensure!(findings.unrepaired == 0, "faults left: {}{hint}", findings.unrepaired);
        Ok(())
    }
}

fn print(Findings { tables, snapshots, bodies, unrepaired, repaired, faults }: &Findings) -> io::Result<()> {
    for Finding { fault, is_repaired, note } in faults {
        let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        writeln!(stdout(), "{}{fault}{note}", if *is_repaired { "repaired: " } else { "" })?;
    }
    if unrepaired + repaired > faults.len() {
        writeln!(stdout(), "and {} more", unrepaired + repaired - faults.len())?;
    }
    write!(stdout(), "Checked tables: {tables}, snapshots: {snapshots}, bodies: {bodies}. ")?;
    writeln!(stdout(), "Repaired: {repaired}. Faults left: {unrepaired}.")
}
