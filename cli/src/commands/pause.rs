//! `writes pause`, `writes resume` and `fence`: the steps of a move that are no backup or restore.

use std::time::Duration;

use anyhow::bail;
use spillway_domain::pause::{FENCED, PAUSED, Pause};
use spillway_domain::stores::index::Index;
use spillway_stream_workers::coordination::{Members, Notices};
use tokio::time::{Instant, sleep};

use super::progress;

/// Well past the default `drain_within`.
const STOP_WITHIN: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Writes {
    /// Refuse writes and burns with 503, and rest the workers; reads go on
    Pause,
    /// Take writes again
    Resume,
}

#[derive(clap::Args)]
pub struct Fence {
    /// Let nodes and workers start again, with writes still paused
    #[arg(long)]
    lift: bool,
}

impl Writes {
    pub async fn run(self, index: &dyn Index) -> anyhow::Result<()> {
        match self {
            Self::Pause => {
                let pause = progress::during("Waiting for the writes in flight", Pause::begin(index)).await?;
                tracing::info!("{pause}");
            }
            Self::Resume => {
                Pause::end(index).await?;
                tracing::info!("writes are taken again");
            }
        }
        Ok(())
    }
}

impl Fence {
    /// Returns once every process has stopped, and so has sent its last events.
    pub async fn run(self, index: &dyn Index) -> anyhow::Result<()> {
        Pause::set_fenced(index, !self.lift).await?;
        let (_spinner, deadline) =
            (progress::spinner("Waiting for nodes and workers to stop"), Instant::now() + STOP_WITHIN);
        while !self.lift
            && let Some(process) = Members::of(&Notices::load(index).await?)?.alive.pop()
        {
            if Instant::now() > deadline {
                bail!("the install is fenced, but {process} is still running: stop it");
            }
            sleep(LOOK_EVERY).await;
        }
        tracing::info!("{}", if self.lift { PAUSED } else { FENCED });
        Ok(())
    }
}
