//! A flow's query in DataFusion: planned once, then run on each slice of rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::input::{Input, TopicInput};
use super::lookups::{Lookup, LookupVersion};
use super::stateless::{SOURCE_ROW, is_scan_of, trace_rows};
use super::statement::{self, Parameters};
use super::{MAX_OUTPUT_BYTES, PLACE};
use crate::delta::{DATE, fit, storable};
use crate::forget::Aliases;
use crate::sql::{postgres, session};
use crate::{LakeError, LakeResult};

/// Everything that determines a plan.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PlanSource {
    pub input: Input,
    pub sql: String,
    pub parameters: Parameters,
    pub lookups: Vec<LookupVersion>,
}

pub(super) struct Plan {
    context: SessionContext,
    plan: LogicalPlan,
    /// The query's name for its topic.
    table: String,
    /// The input's columns, then [`SOURCE_ROW`].
    traced: SchemaRef,
    /// The columns that the query selects, then the place in the log.
    pub output: SchemaRef,
    pub aliases: Aliases,
}

/// Rows with the columns of [`Plan::output`] and then [`SOURCE_ROW`]; or why there are none.
pub(super) type Selection = Result<Vec<RecordBatch>, SelectError>;

/// Why a query made nothing of some rows. It does not say which of them is at fault.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum SelectError {
    Failed(String),
    /// Its results passed the bytes that they were allowed.
    TooLarge,
    /// The query's process passed a limit and was ended, which makes each further try costly.
    OverLimit(String),
}

impl Plan {
    pub async fn new(source: &PlanSource, lookups: &[Arc<Lookup>]) -> LakeResult<Self> {
        let (context, input) = (session::for_flow()?, TopicInput::of(&source.input)?);
        let statement = statement::parse(&context, &source.sql, &source.parameters)?;
        context.register_table(input.table.as_str(), Arc::new(EmptyTable::new(input.schema.clone())))?;
        for (version, lookup) in source.lookups.iter().zip(lookups) {
            context.register_table(version.name.as_str(), lookup.rows.clone())?;
        }
        // A join produces all the rows of one batch before we can measure their size.
        let widest_row: usize = lookups.iter().map(|lookup| lookup.widest_row).sum();
        session::limit_batch_rows(&context, MAX_OUTPUT_BYTES / widest_row.max(1))?;

        let (state, traced) = (context.state(), with_source_row(&input.schema));
        if let Some(function) = postgres::unrepeatable_function(&statement, &state)? {
            return Err(LakeError::invalid(format!(
                "{function}() would make a replay differ: use `received_at` for the time, and md5 of an id for a sample"
            )));
        }
        let plan = trace_rows(postgres::plan(&state, statement).await?, &input.table, &traced)?;
        // Types are settled, and some faults found, only in the physical plan.
        let output = output_schema(&state.create_physical_plan(&plan).await?.schema(), &input)?;
        let aliases = Aliases::of_plan(&plan, |scan| is_scan_of(scan, &input.table));
        Ok(Self { context, plan, table: input.table, traced, output, aliases })
    }

    pub async fn select(&self, rows: &RecordBatch, max_bytes: usize) -> Selection {
        let selecting = async {
            let mut stream = self.context.execute_logical_plan(self.plan_over(rows)?).await?.execute_stream().await?;
            let (mut selected, mut bytes) = (Vec::new(), 0);
            while let Some(results) = stream.try_next().await? {
                let results = self.with_places(&results, rows)?;
                bytes += size_of_rows(&results)?;
                if bytes > max_bytes {
                    return Ok(Err(SelectError::TooLarge));
                }
                selected.push(results);
            }
            LakeResult::Ok(Ok(selected))
        };
        selecting.await.map_err(|error| SelectError::Failed(error.to_string()))?
    }

    fn plan_over(&self, rows: &RecordBatch) -> LakeResult<LogicalPlan> {
        let mut columns = rows.columns().to_vec();
        columns.push(Arc::new(UInt32Array::from_iter_values(0..rows.num_rows() as u32)));
        let batch = RecordBatch::try_new(self.traced.clone(), columns)?;
        let source = provider_as_source(Arc::new(MemTable::try_new(self.traced.clone(), vec![vec![batch]])?));
        let plan = self.plan.clone().transform_up(|mut step| {
            let is_topic = is_scan_of(&step, &self.table);
            match &mut step {
                LogicalPlan::TableScan(scan) if is_topic => scan.source = source.clone(),
                _ => return Ok(Transformed::no(step)),
            }
            Ok(Transformed::yes(step))
        })?;
        Ok(plan.data)
    }

    /// Gives each result the place in the log of the row that it came from.
    fn with_places(&self, results: &RecordBatch, sources: &RecordBatch) -> LakeResult<RecordBatch> {
        let mut columns = fit(results, &self.output)?.columns().to_vec();
        columns.truncate(columns.len() - PLACE.len());
        for name in PLACE {
            columns.push(take(&sources[name], &results[SOURCE_ROW], None)?);
        }
        columns.push(results[SOURCE_ROW].clone());
        Ok(RecordBatch::try_new(with_source_row(&self.output), columns)?)
    }
}

/// The rows' size in bytes, not counting other data that shares their buffers.
pub(super) fn size_of_rows(rows: &RecordBatch) -> LakeResult<usize> {
    rows.columns().iter().map(|column| Ok(column.to_data().get_slice_memory_size()?)).sum()
}

fn with_source_row(schema: &Schema) -> SchemaRef {
    let source_row = Arc::new(Field::new(SOURCE_ROW, DataType::UInt32, false));
    Arc::new(Schema::new([schema.fields().to_vec(), vec![source_row]].concat()))
}

fn output_schema(selected: &Schema, input: &TopicInput) -> LakeResult<SchemaRef> {
    if selected.column_with_name(SOURCE_ROW).is_none() {
        return Err(LakeError::invalid(format!("the query's result does not come from `{}`", input.table)));
    }
    let (mut fields, mut names) = (Vec::new(), HashSet::new());
    for field in selected.fields() {
        let name = field.name().as_str();
        if name == SOURCE_ROW || PLACE.contains(&name) {
            continue;
        }
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(LakeError::invalid(format!("name the column `{name}` with AS, in letters, digits and `_`")));
        }
        if !names.insert(name.to_lowercase()) {
            return Err(LakeError::invalid(format!("two columns are named `{name}`: rename one with AS")));
        }
        let field = storable(field)?;
        if name == DATE && field.data_type() != &DataType::Date32 {
            return Err(LakeError::invalid(format!("the column `{DATE}` partitions the table, so it must be a DATE")));
        }
        fields.push(field);
    }
    for name in PLACE {
        fields.push(input.schema.field_with_name(name)?.clone());
    }
    Ok(Arc::new(Schema::new(fields)))
}
