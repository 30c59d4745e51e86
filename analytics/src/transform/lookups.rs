//! The imported tables that a flow joins, held in memory within a budget.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use bytesize::ByteSize;
use datafusion::datasource::MemTable;
use deltalake::DeltaTable;
use deltalake::kernel::Version;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::delta::{fit, of_table, topic_of};
use crate::sql::session;
use crate::{Lake, LakeError, LakeResult, TableName};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct LookupVersion {
    pub name: TableName,
    /// Tells apart a table that was dropped and imported again, which has the same name and version numbers.
    table_id: String,
    version: Version,
}

/// A query's lookups, at the versions that it was planned with.
#[derive(Default)]
pub(super) struct LookupTables(Vec<DeltaTable>);

impl LookupTables {
    pub async fn open(lake: &Lake, names: Vec<TableName>) -> LakeResult<(Self, Vec<LookupVersion>)> {
        let (mut tables, mut versions) = (Vec::new(), Vec::new());
        for name in names {
            let table = open(lake, &name).await?;
            let snapshot = table.snapshot()?;
            versions.push(LookupVersion {
                name,
                table_id: snapshot.metadata().id().into(),
                version: snapshot.version(),
            });
            tables.push(table);
        }
        Ok((Self(tables), versions))
    }

    pub async fn are_current(&self) -> LakeResult<bool> {
        for table in &self.0 {
            if Some(table.get_latest_version().await?) != table.version() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) struct Lookup {
    pub rows: Arc<MemTable>,
    /// The most bytes of text that a join with it can add to a row.
    pub widest_row: usize,
    bytes: u64,
}

/// Flows that join one table share its rows.
#[derive(Default)]
pub(super) struct LookupCache(HashMap<LookupVersion, Arc<Lookup>>);

impl LookupCache {
    pub async fn load(
        &mut self,
        lake: &Lake,
        wanted: &[LookupVersion],
        budget: ByteSize,
    ) -> LakeResult<Vec<Arc<Lookup>>> {
        let (mut lookups, mut room) = (Vec::new(), budget.as_u64());
        for version in wanted {
            let found = match self.0.get(version) {
                Some(cached) => Some(cached.clone()),
                None => read(lake, version, room).await?.map(Arc::new),
            };
            let Some(lookup) = found.filter(|lookup| lookup.bytes <= room) else {
                return Err(LakeError::invalid(format!(
                    "the lookup `{}` does not fit in the {budget} that `flows.lookup_bytes` allows a flow",
                    version.name
                )));
            };
            room -= lookup.bytes;
            self.0.insert(version.clone(), lookup.clone());
            lookups.push(lookup);
        }
        Ok(lookups)
    }
}

/// `None` if it takes more bytes than `room`.
async fn read(lake: &Lake, wanted: &LookupVersion, room: u64) -> LakeResult<Option<Lookup>> {
    let mut table = open(lake, &wanted.name).await?;
    if table.snapshot()?.metadata().id() != wanted.table_id {
        return Err(LakeError::unavailable(format!("the lookup `{}` was dropped and imported again", wanted.name)));
    }
    if table.version() != Some(wanted.version) {
        table.load_version(wanted.version).await?;
    }
    let (schema, mut batches, mut bytes) = (of_table(&table)?, Vec::new(), 0);
    let mut stream = session::scan(lake, &table).await?.execute_stream().await?;
    while let Some(batch) = stream.try_next().await? {
        let batch = fit(&batch, &schema)?;
        bytes += batch.get_array_memory_size() as u64;
        if bytes > room {
            return Ok(None);
        }
        batches.push(batch);
    }
    let widest_row = batches.iter().map(widest_texts).max().unwrap_or(0);
    Ok(Some(Lookup { rows: Arc::new(MemTable::try_new(schema, vec![batches])?), widest_row, bytes }))
}

fn widest_texts(rows: &RecordBatch) -> usize {
    let texts = rows.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
    texts.filter_map(|texts| texts.offsets().lengths().max()).sum()
}

async fn open(lake: &Lake, name: &TableName) -> LakeResult<DeltaTable> {
    match lake.load(name).await? {
        Some(table) if !name.is_built_in() && topic_of(&table)?.is_none() => Ok(table),
        None if !name.is_built_in() => Err(LakeError::invalid(format!(
            "there is no table `{name}`: make a lookup with `spillway import FILE --table {name}`"
        ))),
        _ => Err(LakeError::invalid(format!(
            "`{name}` is not an imported table, and flows do not feed each other: chain steps with WITH"
        ))),
    }
}
