//! Rewrites a `rejected` table from release `ac89db0`, whose `payload` is bytes. Delta cannot change a column's type.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use bytesize::ByteSize;
use delta_kernel::table_properties::DataSkippingNumIndexedCols;
use deltalake::DeltaTable;
use deltalake::datafile::writer::{DeltaWriter, WriterConfig};
use deltalake::kernel::{Action, Add, MetadataExt, StructType};
use deltalake::protocol::{DeltaOperation, SaveMode};
use futures::TryStreamExt;
use spillway_domain::Stores;
use spillway_domain::privacy::redaction::Redactor;
use spillway_domain::stores::log::{Position, Record, Topic};

use super::{FLOW, PAYLOAD};
use crate::delta::{CommitRetry, DATE, DataFile, commit, fit, of_table, parquet_properties, to_delta, topic_of};
use crate::sql::UpkeepSession;
use crate::transform::{Reject, TopicInput};
use crate::{Lake, LakeError, LakeResult};

/// The upgrade only streams rows, so it needs little memory.
const MEMORY: ByteSize = ByteSize::mib(64);

/// One commit gives the table the columns of `schema`, and shows each old record as a new reject would.
pub(super) async fn upgrade_rejected(
    lake: &Lake,
    stores: &Stores,
    mut table: DeltaTable,
    schema: &SchemaRef,
) -> LakeResult<DeltaTable> {
    let mut retry = CommitRetry::new();
    while of_table(&table)?.field_with_name(PAYLOAD)?.data_type() == &DataType::Binary {
        let upgrade = Upgrade { inputs: inputs_of_flows(lake).await?, redactor: Redactor::load(stores).await? };
        let columns = StructType::try_new(to_delta(schema)?).map_err(LakeError::unavailable)?;
        let metadata = table.snapshot()?.metadata().clone().with_schema(&columns).map_err(LakeError::unavailable)?;
        let mut actions = vec![Action::Metadata(metadata)];
        for file in DataFile::all(&table)? {
            actions.extend(rewrite(lake, &table, &file, &upgrade, schema).await?.into_iter().map(Action::Add));
            actions.push(file.removal(true));
        }
        let operation = DeltaOperation::Write { mode: SaveMode::Overwrite, partition_by: None, predicate: None };
        retry.settle(commit(&mut table, operation, actions, &[]).await).await?;
        table.update_state().await?;
    }
    Ok(table)
}

async fn inputs_of_flows(lake: &Lake) -> LakeResult<HashMap<String, TopicInput>> {
    let mut inputs = HashMap::new();
    for name in lake.table_names().await? {
        let Some(table) = lake.load(&name).await? else { continue };
        let read = topic_of(&table)?;
        if let Some(topic) = Topic::OWN.into_iter().find(|topic| read == Some(topic.name())) {
            inputs.insert(name.to_string(), TopicInput::new(topic)?);
        }
    }
    Ok(inputs)
}

async fn rewrite(
    lake: &Lake,
    table: &DeltaTable,
    file: &DataFile,
    upgrade: &Upgrade,
    schema: &SchemaRef,
) -> LakeResult<Vec<Add>> {
    let (properties, statistics) = (Some(parquet_properties()), DataSkippingNumIndexedCols::AllColumns);
    let config = WriterConfig::new(schema.clone(), vec![DATE.into()], properties, None, None, statistics, None);
    let mut writer = DeltaWriter::new(table.object_store(), config);
    let old = UpkeepSession::new(lake, MEMORY).await?.read(table, std::slice::from_ref(file)).await?;
    let mut batches = old.execute_stream().await?;
    while let Some(rows) = batches.try_next().await? {
        writer.write(&fit(&upgrade.rows(&rows)?, schema)?).await?;
    }
    Ok(writer.close().await?)
}

struct Upgrade {
    /// Keyed by the flow's name.
    inputs: HashMap<String, TopicInput>,
    redactor: Redactor,
}

impl Upgrade {
    fn rows(&self, old: &RecordBatch) -> LakeResult<RecordBatch> {
        let (flows, causes) = (cast(&old[FLOW], &DataType::Utf8)?, cast(&old["cause"], &DataType::Utf8)?);
        let payloads = cast(&old[PAYLOAD], &DataType::Binary)?;
        let (flows, causes) = (flows.as_string::<i32>(), causes.as_string::<i32>());
        let mut rejects = Vec::new();
        for (row, payload) in payloads.as_binary::<i32>().iter().enumerate() {
            rejects.push(payload.map(|bytes| self.reject(flows.value(row), causes.value(row), bytes)).transpose()?);
        }
        let each = || rejects.iter().map(Option::as_ref);
        let causes = each().zip(causes).map(|(new, old)| new.map(|it| it.cause.as_str()).or(old));
        let changed: [(&str, ArrayRef); 3] = [
            ("cause", Arc::new(StringArray::from_iter(causes))),
            (PAYLOAD, Arc::new(StringArray::from_iter(each().map(|reject| reject?.payload.as_ref())))),
            ("size", Arc::new(Int64Array::from_iter(each().map(|reject| reject?.size)))),
        ];
        let schema = old.schema();
        let mut columns: HashMap<_, _> =
            schema.fields().iter().map(|field| field.name().as_str()).zip(old.columns().iter().cloned()).collect();
        columns.extend(changed);
        Ok(RecordBatch::try_from_iter(columns)?)
    }

    /// The reject's place and time are not used: the row keeps its own.
    fn reject(&self, flow: &str, cause: &str, bytes: &[u8]) -> LakeResult<Reject> {
        let position = Position { partition: 0, offset: 0 };
        let records = [Record::new(position, Default::default(), Bytes::copy_from_slice(bytes))];
        let reject = match self.inputs.get(flow) {
            Some(input) => match input.read("", &records)? {
                read if read.unusable.is_empty() => input.reject(&records[0], &read.rows, cause)?,
                read => Reject::undecodable(input.topic, &records[0], &read.unusable[0].1),
            },
            None => Reject::of(&records[0], cause, None),
        };
        Ok(reject.redacted(&self.redactor))
    }
}
