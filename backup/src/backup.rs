//! `spillway backup`: a pass from an install into a folder.

use std::path::Path;

use futures::future::LocalBoxFuture;
use spillway_analytics::LakeResult;
use spillway_backends::BackupFolder;
use spillway_domain::pause::Pause;
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::standby::Standby;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreError, StoreResult, Stores};
use spillway_stream_workers::coordination::with_backup_lease;

use crate::carry::Carrier;
use crate::manifest::{self, Manifest};
use crate::pass::{self, LogCopy};
use crate::report::{Faults, Progress};
use crate::side::{Side, Sides};

/// Makes `dir` a data folder with all that the install had acknowledged before the call, and returns the faults that
/// were copied with it. A copy with faults does not take the place of an earlier backup.
pub fn backup<'a>(
    stores: Stores,
    settings: &'a Settings,
    dir: &'a Path,
    progress: &'a dyn Progress,
) -> LocalBoxFuture<'a, LakeResult<Faults>> {
    Box::pin(run(stores, settings, dir, progress))
}

async fn run(stores: Stores, settings: &Settings, dir: &Path, progress: &dyn Progress) -> LakeResult<Faults> {
    let data_dir = (settings.profile == Profile::Embedded).then_some(&*settings.data_dir);
    let (source, folder) = (Side::new(stores, settings)?, BackupFolder::create(dir, data_dir).await?);
    let log = data_dir.map_or(LogCopy::Carried, |source| LogCopy::Exact { source, target: &folder });
    let stores_id = Standby::stores_id(&*source.stores.index).await?;
    let backup = Backup { source: &source, stores_id, folder: &folder, dir, log, progress, faults: Faults::default() };
    backup.check_earlier().await?;
    let trims = with_backup_lease(&source.stores, backup.fill_next()).await??;

    // Someone may have begun to serve it meanwhile.
    if let (true, Some(faults)) = (backup.check_earlier().await?, backup.faults.describe()) {
        let cause = format!("the earlier backup in {} is kept, since the install now has faults", dir.display());
        return Err(StoreError::refused(format!(
            "{cause}: repair them, or back up into a new folder. There are {faults}"
        ))
        .into());
    }
    folder.finish().await?;
    if let Some(stores) = folder.open().await? {
        trims.apply(&stores).await?;
    }
    Ok(backup.faults)
}

struct Backup<'a> {
    source: &'a Side,
    stores_id: String,
    folder: &'a BackupFolder,
    dir: &'a Path,
    log: LogCopy<'a>,
    progress: &'a dyn Progress,
    faults: Faults,
}

impl Backup<'_> {
    /// Says whether the folder holds an earlier backup, and refuses one that holds anything else.
    async fn check_earlier(&self) -> StoreResult<bool> {
        let Some(Stores { install, index, .. }) = self.folder.open().await? else { return Ok(false) };
        let cause = match Standby::load(&*index).await? {
            _ if install != self.source.stores.install => "it holds another install",
            None => "it has been in use, or an earlier release made it, so it may hold what the install does not",
            Some(earlier) if earlier.source.as_ref() == Some(&self.stores_id) => return Ok(true),
            Some(_) => "it is of other stores of this install, as from the other side of a move or a restore",
        };
        Err(StoreError::refused(format!("cannot back up into {}: {cause}. Name a new folder", self.dir.display())))
    }

    async fn fill_next(&self) -> LakeResult<pass::Trims> {
        let pause = Pause::settled(&*self.source.stores.index).await?;
        let target = self.open_next().await?;
        let manifest = Manifest::open(&self.folder.next().join(manifest::OF_BACKUP))?;
        let in_use = || StoreError::refused("the unfinished backup has been in use: delete it");
        let (last, this) = Standby::begin_pass(&*target.stores.index).await?.ok_or_else(in_use)?;
        manifest.follow(&last.pass, &this.pass)?;

        let Self { source, progress, faults, .. } = self;
        let (target, manifest, progress) = (&target, &manifest, *progress);
        let sides = Sides { source, target, backup: target, manifest, checksums: None, progress, faults };
        let trims = pass::run(&sides, self.log, pause.as_ref()).await?;
        this.finish_pass(&*target.stores.index, Some(&self.stores_id)).await?;
        Ok(trims)
    }

    /// With a new file for each topic that the source's records do not follow on from.
    async fn open_next(&self) -> LakeResult<Side> {
        let settings = Settings { data_dir: self.folder.next(), ..Settings::default() };
        let open = async || {
            Side::new(self.folder.open_next(&self.source.stores.install, &[manifest::OF_BACKUP]).await?, &settings)
        };
        let (target, mut broken) = (open().await?, Vec::new());
        for topic in Topic::OWN {
            let can_continue = match self.log {
                LogCopy::Carried => {
                    Carrier::new(self.source, &target, topic, self.progress).await?.can_continue().await?
                }
                LogCopy::Exact { .. } => is_start_of(&target.stores, &self.source.stores, topic).await?,
            };
            broken.extend((!can_continue).then_some(topic));
        }
        drop(target);
        for topic in broken {
            self.folder.renew(topic).await?;
        }
        open().await
    }
}

/// Whether a copy of a topic ends at a record that the original has, or just before its first.
async fn is_start_of(copy: &Stores, original: &Stores, topic: Topic) -> StoreResult<bool> {
    let (copied, now) = tokio::try_join!(copy.log.describe(topic), original.log.describe(topic))?;
    let end = copy.log.checkpoints_at(topic, &copied.ends()).await?;
    Ok(copied.incarnation == now.incarnation
        && end.iter().all(|(partition, end)| now.held[partition].start <= end.offset)
        && original.log.truncations(topic, &now.incarnation, &end).await?.is_empty())
}
