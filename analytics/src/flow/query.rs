//! A flow's query: planned once, then run on each batch of records.

use std::collections::{BTreeMap, HashSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{take, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytesize::ByteSize;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;
use spillway_domain::StoreError;
use spillway_domain::log::{Record, Topic};
use spillway_schemas::{DecodeError, RejectRecord};

use super::input::Input;
use super::lookups::Lookups;
use super::stateless::{SOURCE_ROW, is_scan_of, trace_rows};
use super::{DATE, FloodGauge, FlowTable, PLACE, Reject};
use crate::columns::{check_exact, check_years, fit, of_table, storable};
use crate::forget::{Aliases, Mask, Subject};
use crate::sql::{postgres, session};
use crate::{Lake, LakeError, LakeResult, TableName};

/// A batch whose rows take more, as after a join that multiplies them, is run again in halves. It is then cut
/// short once it has made half as much.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// The values of a query's `$names`: text, numbers and booleans.
pub type Parameters = BTreeMap<String, serde_json::Value>;

pub struct FlowQuery {
    context: SessionContext,
    plan: LogicalPlan,
    input: Input,
    /// The input's columns, then [`SOURCE_ROW`].
    traced: SchemaRef,
    /// The columns that the query selects, then the place in the log.
    output: SchemaRef,
    /// The columns of the flow's table. Their types may be older, as after a lookup was imported anew.
    stored: SchemaRef,
    lookups: Lookups,
    mask: Mask,
    pub(super) aliases: Aliases,
    /// The items that nodes rejected go to `rejected` once, through the topic's built-in flow.
    keeps_posted_rejects: bool,
}

#[derive(Default)]
pub struct Output {
    pub rows: Vec<RecordBatch>,
    /// In order of partition and offset.
    pub rejects: Vec<Reject>,
    /// The records from this index on have yet to be run.
    pub stopped_at: Option<usize>,
}

impl Output {
    fn stop_at(&mut self, next: &Record, records: &[Record]) {
        let run: HashSet<_> =
            records.iter().map(|record| record.position).take_while(|at| *at != next.position).collect();
        self.rejects.retain(|reject| run.contains(&reject.position));
        self.stopped_at = Some(run.len());
    }
}

impl FlowQuery {
    /// Plans a user's flow over `events` or `logs`, and reads its lookups.
    pub async fn plan(lake: &Lake, sql: &str, parameters: &Parameters, lookup_budget: ByteSize) -> LakeResult<Self> {
        let context = session::for_flow()?;
        let statement = parse(&context, sql, parameters)?;
        let (topic, lookup_names) = sort_tables(&context, &statement)?;
        let lookups = Lookups::load(lake, &lookup_names, lookup_budget, &context).await?;
        // A join makes all the rows of one batch before we can weigh any.
        session::limit_batch_rows(&context, MAX_OUTPUT_BYTES / lookups.widest_row.max(1))?;
        Self::new(context, statement, topic, lookups).await
    }

    /// Plans one of Spillway's own flows, which alone may read `pastes`.
    pub async fn plan_built_in(topic: Topic, sql: &str) -> LakeResult<Self> {
        let context = session::for_flow()?;
        let statement = parse(&context, sql, &Parameters::new())?;
        let query = Self::new(context, statement, topic, Lookups::default()).await?;
        Ok(Self { keeps_posted_rejects: topic != Topic::Pastes, ..query })
    }

    async fn new(context: SessionContext, statement: Statement, topic: Topic, lookups: Lookups) -> LakeResult<Self> {
        let input = Input::new(topic)?;
        context.register_table(topic.name(), Arc::new(EmptyTable::new(input.schema.clone())))?;
        let source_row = Arc::new(Field::new(SOURCE_ROW, DataType::UInt32, false));
        let traced = Arc::new(Schema::new([input.schema.fields().to_vec(), vec![source_row]].concat()));

        let state = context.state();
        if let Some(function) = postgres::unrepeatable_function(&statement, &state)? {
            return Err(LakeError::Invalid(format!(
                "{function}() would make a replay differ: use `received_at` for the time, and md5 of an id for a sample"
            )));
        }
        let plan = trace_rows(postgres::plan(&state, statement).await?, topic, &traced)?;
        // Types are settled, and some faults found, only in the physical plan.
        let output = output_schema(&state.create_physical_plan(&plan).await?.schema(), &input)?;
        let aliases = Aliases::of_plan(&plan, |scan| is_scan_of(scan, topic));
        let (stored, mask) = (output.clone(), Mask::default());
        Ok(Self { context, plan, input, traced, stored, output, lookups, mask, aliases, keeps_posted_rejects: false })
    }

    /// From now on it rejects a row that `table` cannot hold as it is.
    pub fn writing_to(self, table: &FlowTable) -> LakeResult<Self> {
        Ok(Self { stored: of_table(&table.marked.table)?, ..self })
    }

    /// From now on it sees pseudonyms in place of the names on the list, which must be newer than the table's fence.
    pub fn masked_by(self, mask: Mask) -> Self {
        Self { mask, ..self }
    }

    /// The imported tables that a user's query joins, whether or not they are there.
    pub fn lookups_of(sql: &str, parameters: &Parameters) -> LakeResult<Vec<TableName>> {
        let context = session::for_flow()?;
        Ok(sort_tables(&context, &parse(&context, sql, parameters)?)?.1)
    }

    pub fn topic(&self) -> Topic {
        self.input.topic
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.output
    }

    pub(super) fn partition_by(&self) -> &'static [&'static str] {
        if self.output.column_with_name(DATE).is_some() { &[DATE] } else { &[] }
    }

    /// False once a lookup has a newer version, which only a new plan sees.
    pub async fn is_current(&self) -> LakeResult<bool> {
        self.lookups.are_current().await
    }

    /// Every record that is run ends up in the rows, filtered out, or in the rejects. Finding a failing row is slow, so this gives
    /// up once they are a flood.
    pub async fn run(&self, incarnation: &str, records: &[Record], max_rejects: u64) -> LakeResult<Output> {
        let mut read = self.input.read(incarnation, records)?;
        read.rows = self.mask.apply(&read.rows, &Subject::of_topic(self.topic()))?.unwrap_or(read.rows);
        let mut output = Output::default();
        for (record, cause) in read.unusable {
            if self.topic() == Topic::Pastes && matches!(cause, DecodeError::UnknownSchema(_)) {
                // `rejected` keeps no payload of this topic, so passing the record would lose its row for good.
                let cause = format!("offset {} of `pastes` has an {cause}: upgrade Spillway", record.position.offset);
                return Err(StoreError::Refused(cause).into());
            }
            match RejectRecord::decode(&record.payload) {
                Some(posted) => {
                    output.rejects.extend(self.keeps_posted_rejects.then(|| Reject::posted(record, posted)))
                }
                None => output.rejects.push(Reject::undecodable(self.topic(), record, &cause)),
            }
        }

        // A failure does not say which row caused it, so halve until each culprit is alone.
        let mut gauge = FloodGauge::new(max_rejects);
        let mut to_run = vec![Range { start: 0, end: read.rows.num_rows() }];
        let mut bytes = 0;
        while let Some(range) = to_run.pop() {
            if bytes >= MAX_OUTPUT_BYTES / 2 {
                output.stop_at(read.sources[range.start], records);
                break;
            }
            let input = read.rows.slice(range.start, range.len());
            match self.select(&input).await {
                Ok((rows, size)) => {
                    gauge.passed(range.len());
                    bytes += size;
                    output.rows.extend(rows);
                }
                Err(error) if range.len() == 1 => {
                    let reject = self.input.reject(read.sources[range.start], &input, &error.to_string())?;
                    gauge.rejected(&reject.cause)?;
                    output.rejects.push(reject);
                }
                Err(_) => {
                    let middle = range.start + range.len() / 2;
                    to_run.extend([middle..range.end, range.start..middle]);
                }
            }
        }
        output.rejects.sort_by_key(|reject| reject.position);
        Ok(output)
    }

    /// The results, and their size in bytes.
    async fn select(&self, rows: &RecordBatch) -> LakeResult<(Vec<RecordBatch>, usize)> {
        if rows.num_rows() == 0 {
            return Ok((Vec::new(), 0));
        }
        let mut stream = self.context.execute_logical_plan(self.plan_over(rows)?).await?.execute_stream().await?;
        let (mut selected, mut bytes) = (Vec::new(), 0);
        while let Some(results) = stream.try_next().await? {
            let results = self.with_places(&results, rows)?;
            for column in results.columns() {
                bytes += column.to_data().get_slice_memory_size()?;
            }
            if bytes > MAX_OUTPUT_BYTES {
                let limit = ByteSize(MAX_OUTPUT_BYTES as u64);
                return Err(LakeError::Invalid(format!("the query makes more than {limit} of rows from it")));
            }
            selected.push(results);
        }
        Ok((selected, bytes))
    }

    fn plan_over(&self, rows: &RecordBatch) -> LakeResult<LogicalPlan> {
        let mut columns = rows.columns().to_vec();
        columns.push(Arc::new(UInt32Array::from_iter_values(0..rows.num_rows() as u32)));
        let batch = RecordBatch::try_new(self.traced.clone(), columns)?;
        let source = provider_as_source(Arc::new(MemTable::try_new(self.traced.clone(), vec![vec![batch]])?));
        let plan = self.plan.clone().transform_up(|mut step| {
            let is_topic = is_scan_of(&step, self.topic());
            match &mut step {
                LogicalPlan::TableScan(scan) if is_topic => scan.source = source.clone(),
                _ => return Ok(Transformed::no(step)),
            }
            Ok(Transformed::yes(step))
        })?;
        Ok(plan.data)
    }

    /// Fits results to the table, each with the place in the log of the row that it came from.
    fn with_places(&self, results: &RecordBatch, sources: &RecordBatch) -> LakeResult<RecordBatch> {
        let (fitted, subject) = (fit(results, &self.output)?, Subject::Records(self.aliases.clone()));
        let fitted =
            self.mask.apply_to_output(fitted, &subject, || take_record_batch(sources, &results[SOURCE_ROW]))?;
        check_exact(&fitted, &self.stored)?;
        check_years(&fit(&fitted, &self.stored)?)?;
        let mut columns = fitted.columns().to_vec();
        columns.truncate(columns.len() - PLACE.len());
        for name in PLACE {
            columns.push(take(&sources[name], &results[SOURCE_ROW], None)?);
        }
        Ok(RecordBatch::try_new(self.output.clone(), columns)?)
    }
}

/// Parses one SELECT and binds its parameters. Each becomes a literal in the syntax tree, so no value is read as SQL.
fn parse(context: &SessionContext, sql: &str, parameters: &Parameters) -> LakeResult<Statement> {
    let mut select = match session::parse_flow(context, sql)? {
        Statement::Statement(select) if matches!(*select, ast::Statement::Query(_)) => select,
        _ => return Err(LakeError::Invalid("a flow is one SELECT".into())),
    };
    let unbound = ast::visit_expressions_mut(select.as_mut(), |expression| {
        if let ast::Expr::Value(ast::ValueWithSpan { value, .. }) = expression
            && let ast::Value::Placeholder(name) = value
        {
            *value = match parameters.get(name.trim_start_matches('$')) {
                Some(serde_json::Value::String(text)) => ast::Value::SingleQuotedString(text.clone()),
                Some(serde_json::Value::Number(number)) => ast::Value::Number(number.to_string(), false),
                Some(serde_json::Value::Bool(flag)) => ast::Value::Boolean(*flag),
                _ => return ControlFlow::Break(name.clone()),
            };
        }
        ControlFlow::Continue(())
    });
    match unbound {
        ControlFlow::Break(name) => Err(LakeError::Invalid(format!("its context has no parameter `{name}`"))),
        ControlFlow::Continue(()) => Ok(Statement::Statement(select)),
    }
}

/// The topic that a user's query reads, and its lookups.
fn sort_tables(context: &SessionContext, statement: &Statement) -> LakeResult<(Topic, Vec<TableName>)> {
    let state = context.state();
    let (mut topics, mut lookups) = (Vec::new(), Vec::new());
    for reference in state.resolve_table_references(statement)? {
        match Topic::ALL.into_iter().find(|topic| topic.name() == reference.table()) {
            Some(topic) => topics.push(topic),
            None if state.table_functions().contains_key(reference.table()) => {}
            None => lookups.push(reference.table().parse()?),
        }
    }
    match topics[..] {
        [topic @ (Topic::Events | Topic::Logs)] => Ok((topic, lookups)),
        _ if topics.contains(&Topic::Pastes) => {
            Err(LakeError::Invalid("a flow cannot read `pastes`, since that topic holds their text".into()))
        }
        _ => Err(LakeError::Invalid("a flow reads exactly one topic: `events` or `logs`".into())),
    }
}

fn output_schema(selected: &Schema, input: &Input) -> LakeResult<SchemaRef> {
    if selected.column_with_name(SOURCE_ROW).is_none() {
        return Err(LakeError::Invalid(format!("the query's result does not come from `{}`", input.topic)));
    }
    let (mut fields, mut names) = (Vec::new(), HashSet::new());
    for field in selected.fields() {
        let name = field.name().as_str();
        if name == SOURCE_ROW || PLACE.contains(&name) {
            continue;
        }
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(LakeError::Invalid(format!("name the column `{name}` with AS, in letters, digits and `_`")));
        }
        if !names.insert(name.to_lowercase()) {
            return Err(LakeError::Invalid(format!("two columns are named `{name}`: rename one with AS")));
        }
        let field = storable(field)?;
        if name == DATE && field.data_type() != &DataType::Date32 {
            return Err(LakeError::Invalid(format!("the column `{DATE}` partitions the table, so it must be a DATE")));
        }
        fields.push(field);
    }
    for name in PLACE {
        fields.push(input.schema.field_with_name(name)?.clone());
    }
    Ok(Arc::new(Schema::new(fields)))
}
