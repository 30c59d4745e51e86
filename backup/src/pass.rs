//! One pass over every store, beside nodes and workers.
//!
//! Data moves from the log to the lake and the blobs, and then leaves the log. With trims and erasures held off:
//! 1. the lake goes first, so that none of its offsets lies past the end of the copied log;
//! 2. then the index, so that it has every request to forget that the lake has carried out;
//! 3. then the log and the packs, so that each paste of that index has its body in one of them.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::Connection;
use spillway_analytics::LakeResult;
use spillway_backends::BackupFolder;
use spillway_domain::pause::Pause;
use spillway_domain::stores::log::{Offsets, Topic};
use spillway_domain::{StoreError, StoreResult, Stores};

use crate::carry::Carrier;
use crate::index::IndexCopy;
use crate::report::Stage;
use crate::side::Sides;
use crate::{bodies, lake};

const SQLITE_BYTES: i64 = 16 << 20;

/// How the target's log is filled.
#[derive(Clone, Copy)]
pub enum LogCopy<'a> {
    /// All that this data folder's log holds, under the same offsets.
    Exact {
        source: &'a Path,
        target: &'a BackupFolder,
    },
    Carried,
}

/// For each of the target's topics, the offsets before which the new copy needs nothing.
#[must_use]
pub struct Trims(BTreeMap<Topic, Offsets>);

pub async fn run(sides: &Sides<'_>, log: LogCopy<'_>, pause: Option<&Pause>) -> LakeResult<Trims> {
    let Sides { source, target, progress, .. } = sides;
    let has_same_log = matches!(log, LogCopy::Exact { .. });
    limit_sqlite_caches()?;
    progress.begin(Stage::Lake);
    lake::copy(sides).await?;
    progress.begin(Stage::Index);
    IndexCopy { sides, has_same_log, pause }.run().await?;

    progress.begin(Stage::Log);
    let mut trims = BTreeMap::new();
    for topic in Topic::OWN {
        let needless = match log {
            LogCopy::Carried => {
                Carrier::new(source, target, topic, *progress).await?.carry(pause.map(|it| &*it.id)).await?
            }
            LogCopy::Exact { source: folder, target } => {
                let starts = source.stores.log.describe(topic).await?.starts();
                let copied = target.extend_topic(folder, topic).await?;
                progress.advance(copied, copied);
                starts
            }
        };
        trims.insert(topic, needless);
    }
    if !has_same_log {
        bodies::point_rows_at_records(sides).await?;
    }

    progress.begin(Stage::Packs);
    bodies::copy_packs(sides).await?;
    progress.begin(Stage::Checking);
    bodies::check(sides).await?;
    target.stores.index.scrub().await?;
    target.stores.blobs.reclaim().await?;
    Ok(Trims(trims))
}

/// For the whole process. A pass would fill the cache of every connection, on both sides, with pages that it reads once.
fn limit_sqlite_caches() -> StoreResult<()> {
    let limit = |db: Connection| db.pragma_update(None, "soft_heap_limit", SQLITE_BYTES);
    Connection::open_in_memory().and_then(limit).map_err(StoreError::refused)
}

impl Trims {
    pub async fn apply(&self, stores: &Stores) -> StoreResult<()> {
        for (&topic, below) in &self.0 {
            stores.log.trim(topic, below).await?;
        }
        stores.log.reclaim().await
    }
}
