//! The lake as a whole: reaching it, and finding and making its tables.

mod check;
pub(crate) mod damage;
mod drop;
mod table_cache;
mod table_name;

use std::sync::Arc;

use arrow::datatypes::Schema;
use deltalake::DeltaTable;
use deltalake::kernel::Transaction;
use deltalake::operations::create::CreateBuilder;
use futures::TryStreamExt;
use futures::future::{BoxFuture, ready};
use object_store::ObjectStore;
use spillway_domain::StoreError;
use spillway_domain::install::Install;
use spillway_domain::settings::Settings;
use spillway_domain::time::Period;
use tokio::sync::OnceCell;

pub use self::check::check_table;
pub use self::damage::{CheckDepth, Damage, MissingRecords};
use self::damage::{broken_log_files, left_by_repair};
pub use self::drop::drop_table;
use self::table_cache::{LogSegment, TableCache};
pub(crate) use self::table_name::SNAPSHOTS_FOLDER;
pub use self::table_name::TableName;
pub use crate::delta::is_draft;
use crate::delta::{history_properties, single_attempt, stored_files, to_delta};
use crate::storage::Storage;
pub use crate::storage::{LAST_CHECKPOINT, LOG_FOLDER};
use crate::{LakeError, LakeResult};

/// A reader replays the commits since the last checkpoint, and so does a writer that checks its offsets.
const COMMITS_PER_CHECKPOINT: &str = "20";

/// Cheap to clone.
#[derive(Clone)]
pub struct Lake(Arc<Inner>);

struct Inner {
    storage: Storage,
    /// The history retention that a new table declares. Upkeep later keeps it in step with the settings.
    history: Period,
    tables: TableCache,
    stamp_checked: OnceCell<()>,
    writes_checked: OnceCell<()>,
}

pub(crate) struct NewTable<'a> {
    pub schema: &'a Schema,
    pub partition_by: &'a [&'a str],
    pub properties: Vec<(&'static str, &'a str)>,
    pub txns: Vec<Transaction>,
}

impl Lake {
    /// Succeeds while S3 is down: the bucket is checked when it is first reached.
    pub fn new(settings: &Settings, install: &Install) -> LakeResult<Self> {
        let storage = Storage::new(settings, &install.id)?;
        Ok(Self(Arc::new(Inner {
            storage,
            history: settings.lake.history,
            tables: TableCache::default(),
            stamp_checked: OnceCell::new(),
            writes_checked: OnceCell::new(),
        })))
    }

    /// Stamps the lake with its format and install, unless it has a stamp.
    pub(crate) async fn stamp(&self) -> LakeResult<()> {
        self.0.storage.stamp().await
    }

    /// For a caller that will delete whatever it does not know.
    pub async fn stamp_if_empty(&self) -> LakeResult<()> {
        let storage = &self.0.storage;
        if storage.read_stamp().await?.is_none()
            && let Some(file) =
                storage.files().list(None).try_filter(|it| ready(!is_draft(&it.location))).try_next().await?
        {
            let found = storage.location(&file.location);
            return Err(StoreError::refused(format!("the lake must be empty, and has {found}")).into());
        }
        storage.stamp().await
    }

    /// Checks the store again. Other calls rely on the cached result of the first check.
    pub async fn probe(&self) -> LakeResult<()> {
        self.0.storage.check_stamp().await
    }

    /// In order of name. A table that is being made may not load yet.
    pub async fn table_names(&self) -> LakeResult<Vec<TableName>> {
        let folders = self.storage().await?.files().list_with_delimiter(None).await?.common_prefixes;
        let mut names: Vec<TableName> = folders.iter().filter_map(|folder| folder.filename()?.parse().ok()).collect();
        names.sort();
        self.0.tables.keep_only(&names);
        Ok(names)
    }

    /// Every file, by its path from the top of the lake.
    pub async fn files(&self) -> LakeResult<Arc<dyn ObjectStore>> {
        Ok(Arc::new(self.storage().await?.files()))
    }

    /// The same, once the store is known to be fit for commits.
    pub async fn files_to_write(&self) -> LakeResult<Arc<dyn ObjectStore>> {
        Ok(Arc::new(self.storage_to_write().await?.files()))
    }

    pub(crate) async fn storage(&self) -> LakeResult<&Storage> {
        self.0.stamp_checked.get_or_try_init(|| self.0.storage.check_stamp()).await?;
        Ok(&self.0.storage)
    }

    pub(crate) async fn storage_to_write(&self) -> LakeResult<&Storage> {
        let storage = self.storage().await?;
        self.0.writes_checked.get_or_try_init(|| storage.check_conditional_writes()).await?;
        Ok(storage)
    }

    /// The properties in `own`, plus those that every new table has.
    pub(crate) fn table_properties(&self, own: Vec<(&str, &str)>) -> Vec<(String, Option<String>)> {
        let own = own.into_iter().chain([("delta.checkpointInterval", COMMITS_PER_CHECKPOINT)]);
        let all =
            own.map(|(name, value)| (name.to_owned(), value.to_owned())).chain(history_properties(self.0.history));
        all.map(|(name, value)| (name, Some(value))).collect()
    }

    /// A handle on a table's folder, whether or not a table is there.
    pub(crate) async fn unloaded(&self, name: &TableName) -> LakeResult<DeltaTable> {
        Ok(DeltaTable::new(self.storage().await?.delta_log(name.as_str())))
    }

    /// The table at its newest version.
    pub(crate) fn load<'a>(&'a self, name: &'a TableName) -> BoxFuture<'a, LakeResult<Option<DeltaTable>>> {
        Box::pin(async move {
            let mut table = self.unloaded(name).await?;
            let log = LogSegment::list(&table).await?;
            if let Some(log) = &log
                && let Some(kept) = self.0.tables.get(name, log).await
            {
                return Ok(Some(kept));
            }
            if log.is_none() && !table.verify_deltatable_existence().await? {
                if name.is_built_in() {
                    self.check_log_is_kept(name).await?;
                }
                return Ok(None);
            }
            if let Err(error) = table.load().await {
                // deltalake names no file, and reports a damaged one much as it does an outage.
                let broken = broken_log_files(&table, CheckDepth::Sizes).await?;
                return Damage::of(name, broken).into_result().and(Err(error.into()));
            }
            log.into_iter().for_each(|log| self.0.tables.keep(name, log, &table));
            Ok(Some(table))
        })
    }

    pub(crate) async fn load_built_in(&self, name: &'static str) -> LakeResult<DeltaTable> {
        let missing = || StoreError::refused(format!("the lake has no table `{name}`: run `spillway init`"));
        Ok(self.load(&TableName::built_in(name)).await?.ok_or_else(missing)?)
    }

    /// As [`Self::load`], for a reader: it refuses a table that lacks rows until a repair has finished.
    pub(crate) async fn load_complete(&self, name: &TableName) -> LakeResult<Option<DeltaTable>> {
        let Some(table) = self.load(name).await? else { return Ok(None) };
        left_by_repair(name, &table).await?.into_result()?;
        Ok(Some(table))
    }

    /// Fails if a table has data files but no Delta log, so that it is not made anew over its rows. Not for an imported
    /// table, whose files come before its first commit.
    pub async fn check_log_is_kept(&self, name: &TableName) -> LakeResult<()> {
        let folder = self.unloaded(name).await?;
        let has_log = async || folder.verify_deltatable_existence().await;
        // Checks for the log twice, since another process may be creating the table.
        if has_log().await? || stored_files(&folder).await?.is_empty() || has_log().await? {
            return Ok(());
        }
        Err(LakeError::damaged(format!(
            "the table `{name}` is damaged ({name}/{LOG_FOLDER} is missing): put that back from a backup; or, to start \
             anew from what the log holds, delete the table's folder and run `spillway init`"
        )))
    }

    /// Loads a table to write to, making it first if there is none.
    pub(crate) async fn load_or_create(&self, name: &TableName, new: NewTable<'_>) -> LakeResult<DeltaTable> {
        let storage = self.storage_to_write().await?;
        if let Some(table) = self.load(name).await? {
            return Ok(table);
        }
        self.check_log_is_kept(name).await?;
        let created = CreateBuilder::new()
            .with_log_store(storage.delta_log(name.as_str()))
            .with_table_name(name.as_str())
            .with_columns(to_delta(new.schema)?)
            .with_partition_columns(new.partition_by.iter().copied())
            .with_configuration(self.table_properties(new.properties))
            .with_raise_if_key_not_exists(false)
            .with_commit_properties(single_attempt().with_application_transactions(new.txns))
            .await;
        match created {
            Ok(table) => Ok(table),
            // Another process may have created the table first, which is just as good.
            Err(error) => self.load(name).await?.ok_or_else(|| LakeError::from(error)),
        }
    }
}
