//! `backup`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use spillway_analytics::lake::CheckDepth;
use spillway_domain::settings::{Profile, Settings};
use spillway_stream_workers::CheckOptions;

use crate::wiring;

const FAULTS_NAMED: usize = 10;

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
        writeln!(std::io::stdout(), "{}", dir.display())?;

        // The copy is kept in any case: it is as good as the original.
        let options = CheckOptions { only: Vec::new(), depth: CheckDepth::Sizes, repair: false, accept_loss: false };
        let findings = wiring::open(&settings).await?.check(&options).await?;
        let named: Vec<&str> = findings.faults.iter().take(FAULTS_NAMED).map(|it| it.fault.as_str()).collect();
        ensure!(
            findings.unrepaired == 0,
            "the backup is made, but has the data folder's faults, {} in all, which `spillway check` lists:\n- {}",
            findings.unrepaired,
            named.join("\n- ")
        );
        Ok(())
    }
}
