//! The DataFusion session of compaction, rollups and replays: on one core and in bounded memory, spilling the rest.

use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{DataFrame, SessionContext};
use deltalake::DeltaTable;
use deltalake::delta_datafusion::create_session_state_with_spill_config;

use super::session::connect;
use crate::delta::DataFile;
use crate::sql::postgres::without_faulty_rules;
use crate::{Lake, LakeResult};

/// Merging spilled runs holds a batch of each, so small batches let a sort finish in little memory.
const BATCH_ROWS: usize = 2048;

pub(crate) struct UpkeepSession(pub SessionContext);

impl UpkeepSession {
    pub async fn new(lake: &Lake, memory: ByteSize) -> LakeResult<Self> {
        let memory = usize::try_from(memory.as_u64()).unwrap_or(usize::MAX);
        let delta = create_session_state_with_spill_config(Some(memory), None);
        let config =
            (without_faulty_rules(delta.config().clone()).with_target_partitions(1).with_batch_size(BATCH_ROWS))
                .with_sort_spill_reservation_bytes(memory / 16)
                // A view of a string keeps its whole page in memory.
                .set_bool("datafusion.execution.parquet.schema_force_view_types", false);
        let state = SessionStateBuilder::new_from_existing(delta).with_config(config).build();
        connect(lake, SessionContext::new_with_state(state)).await.map(Self)
    }

    pub async fn read(&self, table: &DeltaTable, files: &[DataFile]) -> LakeResult<DataFrame> {
        let paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
        let provider = table.table_provider().with_session(Arc::new(self.0.state())).with_file_paths(paths);
        Ok(self.0.read_table(provider.await?)?)
    }

    /// Plans a query on these inputs, each under its name.
    pub async fn sql(&self, sql: &str, inputs: Vec<(&'static str, DataFrame)>) -> LakeResult<DataFrame> {
        for (name, rows) in inputs {
            self.0.deregister_table(name)?;
            self.0.register_table(name, rows.into_view())?;
        }
        Ok(self.0.sql(sql).await?)
    }
}
