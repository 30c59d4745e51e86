//! Reads a table's Delta log for what deltalake does not tell: each commit's actions, and all of its marks at once.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::error::DataFusionError;
use deltalake::DeltaTable;
use deltalake::kernel::{Action, Transaction, Version};
use deltalake::logstore::{get_actions, read_commit_entry};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use spillway_domain::StoreError;
use spillway_domain::stores::log::Offsets;

use crate::fence::{self, Fence};
use crate::storage::{self, LAST_CHECKPOINT, LOG_FOLDER, StoredFile, checkpoint_name, parse_last_checkpoint};
use crate::{Lake, LakeError, LakeResult, TableName};

const COMMITS_AT_ONCE: usize = 8;
/// Further behind than this, the newest checkpoint is the shorter way.
const MAX_COMMITS_FOLLOWED: Version = 40;

/// How far a table has read, in each incarnation of its topic.
pub(crate) type Progress = BTreeMap<String, Offsets>;

/// A version of a table, with its marks (Delta's application transactions).
#[derive(Clone)]
pub(crate) struct Marked {
    pub table: DeltaTable,
    marks: BTreeMap<String, i64>,
}

impl Lake {
    pub(crate) async fn load_built_in(&self, name: &'static str) -> LakeResult<DeltaTable> {
        let missing = || StoreError::refused(format!("the lake has no table `{name}`: run `spillway init`"));
        Ok(self.load(&TableName::built_in(name)).await?.ok_or_else(missing)?)
    }
}

impl Marked {
    /// Brings the table to its newest version.
    pub async fn read(mut table: DeltaTable) -> LakeResult<Self> {
        let checkpoint = last_checkpoint(&table).await?;
        table.update_state().await?;
        Self::from_checkpoint(table, checkpoint).await
    }

    /// At the version in hand, which is that of `checkpoint` or later.
    pub async fn from_checkpoint(table: DeltaTable, checkpoint: Option<Version>) -> LakeResult<Self> {
        let mut marks = BTreeMap::new();
        if let Some(version) = checkpoint {
            let path = format!("{LOG_FOLDER}/{}", checkpoint_name(version));
            marks = marks_in_checkpoint(StoredFile::open(table.object_store(), path.into()).await?).await?;
        }
        Self::follow(table, marks, checkpoint.map_or(0, |version| version + 1)).await
    }

    pub async fn refresh(&mut self) -> LakeResult<()> {
        let mut table = self.table.clone();
        fence::update(&mut table).await?;
        let is_same_history = Fence::of(&table)? == Fence::of(&self.table)?;
        *self = match table.snapshot()?.version().saturating_sub(self.version()) {
            0 => return Ok(()),
            1..=MAX_COMMITS_FOLLOWED if is_same_history => {
                Self::follow(table, self.marks.clone(), self.version() + 1).await?
            }
            _ => Self::read(table).await?,
        };
        Ok(())
    }

    /// Moves on to a version that this writer has just committed, as the next after the one in hand.
    pub fn advance(&mut self, table: DeltaTable, marks: &[Transaction]) {
        self.table = table;
        self.marks.extend(marks.iter().map(|mark| (mark.app_id.clone(), mark.version)));
    }

    pub fn version(&self) -> Version {
        self.table.version().expect("a table with marks is loaded")
    }

    pub fn mark(&self, name: &str) -> Option<i64> {
        self.marks.get(name).copied()
    }

    pub fn progress(&self) -> Progress {
        let mut progress = Progress::new();
        for (name, &offset) in &self.marks {
            if let Some((incarnation, partition)) = name.strip_prefix("spillway/").and_then(|it| it.split_once('/'))
                && let Ok(partition) = partition.parse()
            {
                progress.entry(incarnation.to_owned()).or_default().insert(partition, offset);
            }
        }
        progress
    }

    async fn follow(table: DeltaTable, mut marks: BTreeMap<String, i64>, from: Version) -> LakeResult<Self> {
        let mut commits = commits(&table, (from..=table.snapshot()?.version()).collect());
        while let Some(actions) = commits.try_next().await? {
            for action in actions.ok_or_else(|| LakeError::unavailable("a commit left the log while it was read"))? {
                if let Action::Txn(mark) = action {
                    marks.insert(mark.app_id, mark.version);
                }
            }
        }
        Ok(Self { table, marks })
    }
}

/// The actions of each of these commits, in order; `None` for one that has left the log.
pub(crate) fn commits(
    table: &DeltaTable,
    versions: Vec<Version>,
) -> BoxStream<'static, LakeResult<Option<Vec<Action>>>> {
    let store = table.object_store();
    let read = move |version| {
        let store = store.clone();
        async move {
            let text = read_commit_entry(store.as_ref(), version).await?;
            Ok(text.map(|text| get_actions(version, &text)).transpose()?)
        }
    };
    stream::iter(versions).map(read).buffered(COMMITS_AT_ONCE).boxed()
}

pub(crate) async fn last_checkpoint(table: &DeltaTable) -> LakeResult<Option<Version>> {
    let path = format!("{LOG_FOLDER}/{LAST_CHECKPOINT}").into();
    Ok(storage::read(table.object_store().as_ref(), &path).await?.and_then(|text| parse_last_checkpoint(&text)))
}

/// Fetches two columns alone. Most of a checkpoint is the files that were removed within the history.
async fn marks_in_checkpoint(file: StoredFile) -> Result<BTreeMap<String, i64>, DataFusionError> {
    let reader = ParquetRecordBatchStreamBuilder::new(file).await?;
    let only_marks = ProjectionMask::columns(reader.parquet_schema(), ["txn.appId", "txn.version"]);
    let mut marks = BTreeMap::new();
    let mut batches = reader.with_projection(only_marks).build()?;
    while let Some(rows) = batches.try_next().await? {
        let fields = rows["txn"].as_struct();
        let names = cast(&fields["appId"], &DataType::Utf8)?;
        let is_mark = |&row: &usize| fields.is_valid(row);
        let (names, versions) = (names.as_string::<i32>(), fields["version"].as_primitive::<Int64Type>());
        marks
            .extend((0..rows.num_rows()).filter(is_mark).map(|row| (names.value(row).to_owned(), versions.value(row))));
    }
    Ok(marks)
}
