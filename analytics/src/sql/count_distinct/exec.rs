//! Runs the counting step. It passes each row on with null in place of its value. Then it adds rows that hold only a
//! group's keys and a count: those of one group add up to the number of its distinct values.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc::Sender;

use super::pair_set::{Bucket, PairSet};

/// The first `keys` columns name a row's group, and the column at `value` is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Hash)]
pub(super) struct Columns {
    pub keys: usize,
    pub value: usize,
}

impl Columns {
    pub fn output_schema(self, input: &Schema) -> Schema {
        let fields = input.fields().iter().enumerate().map(|(place, field)| match place {
            _ if place == self.value => Field::new(field.name(), DataType::Int64, true),
            _ => field.as_ref().clone().with_nullable(true),
        });
        Schema::new(fields.collect::<Vec<_>>())
    }
}

/// Reads all partitions of its input at once, and has one itself.
#[derive(Debug)]
pub(super) struct CountDistinctExec {
    input: Arc<dyn ExecutionPlan>,
    columns: Columns,
    properties: Arc<PlanProperties>,
}

impl CountDistinctExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, columns: Columns) -> Self {
        let schema = EquivalenceProperties::new(columns.output_schema(&input.schema()).into());
        let properties =
            PlanProperties::new(schema, Partitioning::UnknownPartitioning(1), EmissionType::Both, input.boundedness());
        Self { input, columns, properties: properties.into() }
    }
}

impl DisplayAs for CountDistinctExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CountDistinctExec: {}", self.schema().field(self.columns.value).name())
    }
}

impl ExecutionPlan for CountDistinctExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(inputs.remove(0), self.columns)))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partitions = self.input.output_partitioning().partition_count();
        let inputs = (0..partitions).map(|partition| self.input.execute(partition, context.clone()));
        let inputs = inputs.collect::<Result<_>>()?;
        let mut output = RecordBatchReceiverStreamBuilder::new(self.schema(), partitions.max(1));
        let types = self.input.schema();
        let converter = |fields: &[Arc<Field>]| {
            RowConverter::new(fields.iter().map(|field| SortField::new(field.data_type().clone())).collect())
        };
        let counting = Counting {
            keys: converter(&types.fields()[..self.columns.keys])?,
            values: converter(&types.fields()[self.columns.value..=self.columns.value])?,
            columns: self.columns,
            schema: self.schema(),
            output: output.tx(),
            context,
        };
        output.spawn(Arc::new(counting).run(inputs));
        Ok(output.build())
    }
}

/// What the tasks of one execution share.
struct Counting {
    columns: Columns,
    keys: RowConverter,
    values: RowConverter,
    schema: SchemaRef,
    output: Sender<Result<RecordBatch>>,
    context: Arc<TaskContext>,
}

impl Counting {
    async fn run(self: Arc<Self>, inputs: Vec<SendableRecordBatchStream>) -> Result<()> {
        let sets = PairSet::mergeable(inputs.len(), &self.context.runtime_env());
        let gathering = inputs.into_iter().zip(sets).map(|(input, set)| spawn(self.clone().gather(input, set)));
        let mut sets = try_join_all(gathering).await?;
        stream::iter(PairSet::merge(&mut sets)?)
            .map(|bucket| spawn(self.clone().count(bucket)))
            .buffer_unordered(self.context.session_config().target_partitions())
            .try_collect()
            .await
    }

    async fn gather(self: Arc<Self>, mut input: SendableRecordBatchStream, mut set: PairSet) -> Result<PairSet> {
        while let Some(batch) = input.try_next().await? {
            self.insert(&batch, &mut set)?;
            set.reserve_or_spill()?;
            let mut columns = batch.columns().to_vec();
            columns[self.columns.value] = new_null_array(&DataType::Int64, batch.num_rows());
            self.send(columns).await?;
        }
        Ok(set)
    }

    fn insert(&self, batch: &RecordBatch, set: &mut PairSet) -> Result<()> {
        let keys = &batch.columns()[..self.columns.keys];
        let keys = if keys.is_empty() { None } else { Some(encode(&self.keys, keys)?) };
        let values = batch.column(self.columns.value);
        let nulls = values.logical_nulls();
        let rows = (0..batch.num_rows()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        let key = |row| keys.as_ref().map_or(&[][..], |keys| keys.row(row).data());
        // Arrow's row format would pad a text to nearly twice its length.
        if let Some(texts) = values.as_string_view_opt() {
            rows.for_each(|row| set.insert(key(row), texts.value(row).as_bytes()));
        } else if let Some(texts) = values.as_string_opt::<i32>() {
            rows.for_each(|row| set.insert(key(row), texts.value(row).as_bytes()));
        } else {
            let values = encode(&self.values, std::slice::from_ref(values))?;
            rows.for_each(|row| set.insert(key(row), values.row(row).data()));
        }
        Ok(())
    }

    async fn count(self: Arc<Self>, mut bucket: Bucket) -> Result<()> {
        let _memory = bucket.load(self.context.memory_pool())?;
        for groups in bucket.count_by_key().chunks(self.context.session_config().batch_size()) {
            let parser = self.keys.parser();
            let keys = self.keys.convert_rows(groups.iter().map(|(key, _)| parser.parse(key)))?;
            let columns = self.schema.fields().iter().enumerate().map(|(place, field)| match keys.get(place) {
                // The row format does not keep a dictionary.
                Some(key) => Ok(cast(key, field.data_type())?),
                None if place == self.columns.value => {
                    Ok(Arc::new(Int64Array::from_iter_values(groups.iter().map(|(_, count)| *count))) as _)
                }
                None => Ok(new_null_array(field.data_type(), groups.len())),
            });
            self.send(columns.collect::<Result<_>>()?).await?;
        }
        Ok(())
    }

    async fn send(&self, columns: Vec<ArrayRef>) -> Result<()> {
        // A reader that has gone cancels these tasks.
        let _ = self.output.send(Ok(RecordBatch::try_new(self.schema.clone(), columns)?)).await;
        Ok(())
    }
}

/// Equal values get equal bytes, as in DataFusion's own grouping.
fn encode(converter: &RowConverter, columns: &[ArrayRef]) -> Result<Rows> {
    Ok(converter.convert_columns(&columns.iter().map(normalize_float_zero).collect::<Vec<_>>())?)
}

/// The task ends when this future is dropped.
async fn spawn<T: Send + 'static>(task: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    SpawnedTask::spawn(task).join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}
