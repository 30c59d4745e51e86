//! `snapshot`.

use std::io::{Write, stdout};

use anyhow::ensure;
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::Serialize;
use spillway_analytics::snapshot::{SnapshotName, Snapshots, verify_snapshot};
use spillway_stream_workers::workers::upkeep::snapshots::SnapshotManager;

use super::output::print_columns;
use crate::commands::progress;

#[derive(clap::Subcommand)]
pub enum Snapshot {
    /// Take every table as it stands, and print the folder's path or URL
    Create { name: SnapshotName },
    /// List the finished snapshots, oldest first
    List {
        /// Print an array of objects
        #[arg(long)]
        json: bool,
    },
    /// Check every file of a snapshot against its manifest
    Verify { name: SnapshotName },
    /// Remove a snapshot
    Rm { name: SnapshotName },
}

#[derive(Serialize)]
struct ListEntry {
    name: SnapshotName,
    created_at: Timestamp,
    rows: u64,
    bytes: u64,
    location: String,
}

impl Snapshot {
    pub async fn run(self, manager: &SnapshotManager<'_>) -> anyhow::Result<()> {
        match self {
            Self::Create { name } => {
                let location = progress::during("Making the snapshot", manager.create(&name)).await?;
                Ok(writeln!(stdout(), "{location}")?)
            }
            Self::List { json } => list(manager, json).await,
            Self::Verify { name } => {
                let check = verify_snapshot(manager.lake, &name);
                let (manifest, faults) = progress::during("Reading the snapshot", check).await?;
                ensure!(faults.is_empty(), "the snapshot `{name}` is damaged:\n  {}", faults.join("\n  "));
                Ok(writeln!(stdout(), "`{name}` is intact: {} files match its manifest", manifest.files().count())?)
            }
            Self::Rm { name } => Ok(progress::during("Removing it", manager.remove(&name)).await?),
        }
    }
}

async fn list(manager: &SnapshotManager<'_>, json: bool) -> anyhow::Result<()> {
    let mut snapshots = Vec::new();
    for manifest in Snapshots(manager.lake).list().await? {
        snapshots.push(ListEntry {
            rows: manifest.files().map(|file| file.rows).sum(),
            bytes: manifest.files().map(|file| file.bytes).sum(),
            location: Snapshots(manager.lake).location(&manifest.name).await?,
            created_at: manifest.created_at,
            name: manifest.name,
        });
    }
    if json {
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&snapshots)?)?);
    }
    let row = |ListEntry { name, created_at, rows, bytes, location }| {
        [name.to_string(), format!("{created_at:.0}"), rows.to_string(), ByteSize(bytes).to_string(), location]
    };
    Ok(print_columns(["NAME", "CREATED", "ROWS", "SIZE", "LOCATION"], snapshots.into_iter().map(row).collect())?)
}
