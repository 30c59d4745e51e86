//! `backup` and `restore`.

use std::cell::RefCell;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::bail;
use indicatif::{HumanCount, ProgressBar};
use spillway_backup::{Progress, Stage};
use spillway_domain::pause::Pause;
use spillway_domain::settings::Settings;

use super::progress;
use crate::wiring;

pub async fn backup(dir: &Path, settings: &Settings) -> anyhow::Result<()> {
    let stores = wiring::open(settings).await?.stores;
    let faults = spillway_backup::backup(stores, settings, dir, &Stages::default()).await?;
    writeln!(std::io::stdout(), "{}", dir.display())?;
    // The copy is kept in any case: it is as good as the original.
    faults.describe().map_or(Ok(()), |faults| bail!("the backup is made, but has the install's faults, {faults}"))
}

pub async fn restore(dir: &Path, settings: &Settings) -> anyhow::Result<()> {
    let faults = spillway_backup::restore(dir, settings, &Stages::default()).await?;
    if let Some(faults) = faults.describe() {
        bail!("the backup is restored, but has faults, {faults}");
    }
    if let Some(pause) = Pause::load(&*wiring::open(settings).await?.stores.index).await? {
        tracing::info!("as in the backup, {pause}");
    }
    Ok(())
}

/// The allocator would keep the buffers of the last second's packs, which take as much as all the rest of a pass.
/// This is not for the earlier stages: it slows carrying the log, for which writes may be paused.
fn return_freed_memory_at_once() {
    mimalloc::collect(true);
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}

/// Shows the counts of the stage that is under way, and logs those of each one that has ended.
#[derive(Default)]
struct Stages(RefCell<Option<Counts>>);

struct Counts {
    stage: Stage,
    seen: u64,
    copied: u64,
    began: Instant,
    spinner: ProgressBar,
}

impl Progress for Stages {
    fn begin(&self, stage: Stage) {
        drop(self.0.take());
        if stage == Stage::Packs {
            return_freed_memory_at_once();
        }
        let counts = Counts { stage, seen: 0, copied: 0, began: Instant::now(), spinner: progress::spinner("") };
        counts.spinner.set_message(counts.line());
        self.0.replace(Some(counts));
    }

    fn advance(&self, seen: usize, copied: usize) {
        if let Some(counts) = &mut *self.0.borrow_mut() {
            (counts.seen, counts.copied) = (counts.seen + seen as u64, counts.copied + copied as u64);
            counts.spinner.set_message(counts.line());
        }
    }
}

impl Counts {
    fn line(&self) -> String {
        let (seen, copied) = (HumanCount(self.seen), HumanCount(self.copied));
        match self.stage {
            Stage::Lake => format!("the lake: {seen} files, {copied} of them new or changed"),
            Stage::Index => format!("the index: {seen} entries, {copied} of them new or changed"),
            Stage::Log => format!("the log: {copied} new records"),
            Stage::Packs => format!("the bodies: {seen} packs, {copied} of them new or changed"),
            Stage::Checking => format!("the checksums: checked {seen} pastes"),
        }
    }
}

impl Drop for Counts {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
        tracing::info!("{}, in {:.1} s", self.line(), self.began.elapsed().as_secs_f64());
    }
}
