//! `tables`.

use std::io::{IsTerminal, Write, stdin, stdout};

use bytesize::ByteSize;
use spillway_analytics::TableName;
use spillway_analytics::snapshot::TableSummary;
use spillway_stream_workers::Pipeline;
use spillway_stream_workers::control::manage_flows::FlowManager;

use super::output::{age, print_columns};
use crate::commands::confirm::Confirm;
use crate::commands::progress;

#[derive(clap::Args)]
pub struct Tables {
    /// Print an array of objects
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    pub change: Option<Change>,
}

#[derive(clap::Subcommand)]
pub enum Change {
    /// Remove an import, or the table of a removed flow, with its history
    Drop {
        name: TableName,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl Tables {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        if let Some(Change::Drop { name, confirm }) = self.change {
            if stdin().is_terminal() {
                confirm.ask(format!("Drop `{name}` with its history?")).await?;
            }
            let flows = FlowManager(&pipeline.stores);
            return Ok(progress::during("Dropping it", flows.drop_table(&pipeline.lake, &name)).await?);
        }
        let inventory = pipeline.snapshots().inventory().await?;
        let tables = inventory.summaries().await?;
        if self.json {
            writeln!(stdout(), "{}", serde_json::to_string_pretty(&tables)?)?;
        } else {
            let header = ["TABLE", "ROWS", "SIZE", "FILES", "UPDATED", "LAST CLOSED DAY"];
            print_columns(header, tables.iter().map(row).collect())?;
        }
        Ok(inventory.check_complete()?)
    }
}

fn row(table: &TableSummary) -> [String; 6] {
    [
        table.name.to_string(),
        table.rows.to_string(),
        ByteSize(table.bytes).to_string(),
        table.files.to_string(),
        table.updated_at.map_or_else(|| "-".into(), age),
        table.last_closed_day.map_or_else(|| "-".into(), |day| day.to_string()),
    ]
}
