//! Delta's application transactions (`txn` actions), read all at once, which deltalake does not offer. Flows and
//! rollups store their offsets in them.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::error::DataFusionError;
use deltalake::DeltaTable;
use deltalake::kernel::{Action, Transaction, Version};
use futures::TryStreamExt;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use super::fence::{Fence, update_table};
use super::log::{commits, last_checkpoint};
use crate::storage::{LOG_FOLDER, StoredFile, checkpoint_name};
use crate::{LakeError, LakeResult};

/// A refresh that is more commits behind than this starts from the newest checkpoint, which is quicker.
const MAX_COMMITS_FOLLOWED: Version = 40;

/// A version of a table, with its application transactions.
#[derive(Clone)]
pub(crate) struct LoadedTable {
    pub table: DeltaTable,
    /// The version of each application id.
    pub txns: BTreeMap<String, i64>,
}

impl LoadedTable {
    /// Brings the table to its newest version.
    pub async fn read(mut table: DeltaTable) -> LakeResult<Self> {
        let checkpoint = last_checkpoint(&table).await?;
        table.update_state().await?;
        Self::from_checkpoint(table, checkpoint).await
    }

    /// Reads the transactions as of the table's loaded version, which must be `checkpoint` or later.
    pub async fn from_checkpoint(table: DeltaTable, checkpoint: Option<Version>) -> LakeResult<Self> {
        let mut txns = BTreeMap::new();
        if let Some(version) = checkpoint {
            let path = format!("{LOG_FOLDER}/{}", checkpoint_name(version));
            txns = txns_in_checkpoint(StoredFile::open(table.object_store(), path.into()).await?).await?;
        }
        Self::follow(table, txns, checkpoint.map_or(0, |version| version + 1)).await
    }

    pub async fn refresh(&mut self) -> LakeResult<()> {
        let mut table = self.table.clone();
        update_table(&mut table).await?;
        let is_same_history = Fence::of(&table)? == Fence::of(&self.table)?;
        *self = match table.snapshot()?.version().saturating_sub(self.version()) {
            0 => return Ok(()),
            1..=MAX_COMMITS_FOLLOWED if is_same_history => {
                Self::follow(table, self.txns.clone(), self.version() + 1).await?
            }
            _ => Self::read(table).await?,
        };
        Ok(())
    }

    /// Moves to the version that this writer has just committed, which must directly follow the loaded one.
    pub fn advance(&mut self, table: DeltaTable, txns: &[Transaction]) {
        self.table = table;
        self.txns.extend(txns.iter().map(|transaction| (transaction.app_id.clone(), transaction.version)));
    }

    pub fn version(&self) -> Version {
        self.table.version().expect("the table is loaded")
    }

    pub fn txn_version(&self, app_id: &str) -> Option<i64> {
        self.txns.get(app_id).copied()
    }

    async fn follow(table: DeltaTable, mut txns: BTreeMap<String, i64>, from: Version) -> LakeResult<Self> {
        let mut commits = commits(&table, (from..=table.snapshot()?.version()).collect());
        while let Some(actions) = commits.try_next().await? {
            for action in actions.ok_or_else(|| LakeError::unavailable("a commit left the log while it was read"))? {
                if let Action::Txn(transaction) = action {
                    txns.insert(transaction.app_id, transaction.version);
                }
            }
        }
        Ok(Self { table, txns })
    }
}

/// Fetches only two columns, since most of a checkpoint lists removed files.
async fn txns_in_checkpoint(file: StoredFile) -> Result<BTreeMap<String, i64>, DataFusionError> {
    let reader = ParquetRecordBatchStreamBuilder::new(file).await?;
    let projection = ProjectionMask::columns(reader.parquet_schema(), ["txn.appId", "txn.version"]);
    let mut txns = BTreeMap::new();
    let mut batches = reader.with_projection(projection).build()?;
    while let Some(rows) = batches.try_next().await? {
        let fields = rows["txn"].as_struct();
        let names = cast(&fields["appId"], &DataType::Utf8)?;
        let is_transaction = |&row: &usize| fields.is_valid(row);
        let (names, versions) = (names.as_string::<i32>(), fields["version"].as_primitive::<Int64Type>());
        txns.extend(
            (0..rows.num_rows()).filter(is_transaction).map(|row| (names.value(row).to_owned(), versions.value(row))),
        );
    }
    Ok(txns)
}
