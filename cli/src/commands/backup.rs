//! `backup`.

use std::io::Write;
use std::path::Path;

use anyhow::ensure;
use spillway_analytics::lake::CheckDepth;
use spillway_domain::settings::{Profile, Settings};
use spillway_stream_workers::control::check::findings::CheckOptions;

use crate::wiring;

const FAULTS_NAMED: usize = 10;

pub async fn run(dir: &Path, settings: &Settings) -> anyhow::Result<()> {
    ensure!(
        settings.profile == Profile::Embedded,
        "`backup` is for the embedded profile: back up a cluster with Cassandra's and S3's own tools"
    );
    spillway_backends::backup(&settings.data_dir, dir).await?;
    writeln!(std::io::stdout(), "{}", dir.display())?;

    // The copy is kept in any case: it is as good as the original.
    let options = CheckOptions { only: Vec::new(), depth: CheckDepth::Sizes, repair: false, accept_loss: false };
    let findings = wiring::open(settings).await?.checker().check(&options).await?;
    let named: Vec<&str> = findings.faults.iter().take(FAULTS_NAMED).map(|it| it.fault.as_str()).collect();
    let (faults, named) = (findings.unrepaired, named.join("\n- "));
    let cause = "the backup is made, but has the data folder's faults";
    ensure!(faults == 0, "{cause}, {faults} in all, which `spillway check` lists:\n- {named}");
    Ok(())
}
