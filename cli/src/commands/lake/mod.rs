//! `snapshot` and `tables`.

mod snapshot;
mod tables;

use spillway_domain::settings::Settings;

use crate::wiring;

#[derive(clap::Subcommand)]
pub enum Lake {
    /// Manage snapshots: folders of plain Parquet that change only to forget a user
    #[command(subcommand)]
    Snapshot(snapshot::Snapshot),
    /// List each table's rows, size, freshness and last closed day; or drop one
    Tables(tables::Tables),
}

impl Lake {
    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        let pipeline = wiring::open(&settings).await?;
        match self {
            Self::Snapshot(command) => command.run(&pipeline).await,
            Self::Tables(command) => command.run(&pipeline).await,
        }
    }
}
