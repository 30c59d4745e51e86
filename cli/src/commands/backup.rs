//! `backup`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use spillway_domain::settings::{Profile, Settings};

#[derive(clap::Subcommand)]
pub enum Backup {
    /// Copy the embedded data folder, even while it is in use; to restore, run with the copy as --data-dir
    Backup {
        /// A new or empty folder
        dir: PathBuf,
    },
}

impl Backup {
    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        let Self::Backup { dir } = self;
        ensure!(
            settings.profile == Profile::Embedded,
            "`backup` is for the embedded profile: back up a cluster with Cassandra's and S3's own tools"
        );
        spillway_backends::backup(&settings.data_dir, &dir).await?;
        Ok(writeln!(std::io::stdout(), "{}", dir.display())?)
    }
}
