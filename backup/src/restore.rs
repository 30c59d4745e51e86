//! `spillway restore`: a pass from a backup into stores that are not in use.

use std::path::Path;

use futures::future::LocalBoxFuture;
use spillway_analytics::LakeResult;
use spillway_backends::BackupFolder;
use spillway_domain::StoreError;
use spillway_domain::pause::Pause;
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::standby::Standby;
use spillway_domain::stores::log::Topic;
use spillway_stream_workers::coordination::with_backup_lease;

use crate::carry::Carrier;
use crate::manifest::{self, Manifest};
use crate::pass::{self, LogCopy};
use crate::report::{Faults, Progress};
use crate::side::{Side, Sides};

/// Makes the stores of `settings` a copy of the backup in `dir`, and returns the faults that were copied with it.
/// Stores that an install has moved to are given only the events that its old nodes made after the last pass.
pub fn restore<'a>(
    dir: &'a Path,
    settings: &'a Settings,
    progress: &'a dyn Progress,
) -> LocalBoxFuture<'a, LakeResult<Faults>> {
    Box::pin(run(dir, settings, progress))
}

async fn run(dir: &Path, settings: &Settings, progress: &dyn Progress) -> LakeResult<Faults> {
    let no_backup =
        || StoreError::refused(format!("there is no backup in {}, or its first pass has not finished", dir.display()));
    let folder = BackupFolder::lock(dir.canonicalize().map_err(|_| no_backup())?).await?;
    let source = folder.open().await?.ok_or_else(no_backup)?;
    Standby::check_whole(&*source.index).await?;
    if settings.profile == Profile::Embedded {
        check_is_no_backup(&settings.data_dir, dir)?;
    }
    let target = Side::new(spillway_backends::init_standby(settings, &source.install).await?, settings)?;
    let source = Side::new(source, &Settings { data_dir: dir.into(), ..Settings::default() })?;
    let restore = Restore { source: &source, target: &target, dir, progress, faults: Faults::default() };
    let on_target = with_backup_lease(&target.stores, restore.run());
    with_backup_lease(&source.stores, on_target).await???;
    Ok(restore.faults)
}

fn check_is_no_backup(data_dir: &Path, dir: &Path) -> Result<(), StoreError> {
    if data_dir.join(manifest::OF_BACKUP).exists() || data_dir.canonicalize().ok() == dir.canonicalize().ok() {
        let cause = format!("the data folder {} is a backup: restore into a new one", data_dir.display());
        return Err(StoreError::refused(cause));
    }
    Ok(())
}

struct Restore<'a> {
    source: &'a Side,
    target: &'a Side,
    dir: &'a Path,
    progress: &'a dyn Progress,
    faults: Faults,
}

impl Restore<'_> {
    async fn run(&self) -> LakeResult<()> {
        let Self { source, target, progress, ref faults, .. } = *self;
        let pause = Pause::load(&*source.stores.index).await?;
        let manifest = &Manifest::open(&self.dir.join(manifest::OF_RESTORE))?;
        let checksums = self.checksums().await?;
        let Some((last, this)) = Standby::begin_pass(&*target.stores.index).await? else {
            return self.carry_late_events(pause).await;
        };
        manifest.follow(&last.pass, &this.pass)?;
        if checksums.is_none() {
            tracing::warn!("the lake's files are not verified, since {} has no checksums of them", self.dir.display());
        }

        let sides = Sides { source, target, backup: source, manifest, checksums: checksums.as_ref(), progress, faults };
        pass::run(&sides, LogCopy::Carried, pause.as_ref()).await?.apply(&target.stores).await?;
        Ok(this.finish_pass(&*target.stores.index, None).await?)
    }

    /// A data folder that has been in use can be restored too, but has none.
    async fn checksums(&self) -> LakeResult<Option<Manifest>> {
        let file = self.dir.join(manifest::OF_BACKUP);
        let Some(standby) = Standby::load(&*self.source.stores.index).await?.filter(|_| file.exists()) else {
            return Ok(None);
        };
        let manifest = Manifest::open(&file)?;
        Ok(manifest.is_of_pass(&standby.pass)?.then_some(manifest))
    }

    async fn carry_late_events(&self, pause: Option<Pause>) -> LakeResult<()> {
        let in_use = "these stores are in use, and a restore would undo what they hold: name empty ones";
        let Some(pause) = pause else { return Err(StoreError::refused(in_use).into()) };
        let carrier = Carrier::new(self.source, self.target, Topic::Events, self.progress).await?;
        let cause = match carrier.carry_late(&pause.id).await? {
            true if pause.is_final => return Ok(()),
            true => "this backup is from before `spillway fence`, so it may lack the last reads: back up again".into(),
            false => format!(
                "{in_use}. If the install has moved here, its last pass was not of pause {}: keep the old side, \
                 which may have writes that these lack",
                pause.id
            ),
        };
        Err(StoreError::refused(cause).into())
    }
}
