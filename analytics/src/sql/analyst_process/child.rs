//! Inside the child process: answers one query.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, future};
use serde::{Deserialize, Serialize};
use spillway_domain::services::sql::{Format, Preview, Query, QueryError, WireResult};
use spillway_domain::services::sql_wire::WireDescription;
use spillway_domain::to_json;
use spillway_domain::views::Views;

use super::watchdog;
use crate::Lake;
use crate::sql::child_process::{self, ChildConfig};
use crate::sql::query::PlannedQuery;
use crate::sql::result_columns::as_text;
use crate::sql::{
    OutputError, QueryResources, QueryThreads, Results, describe, diagnose, failure, wire, write_results,
};

#[derive(Serialize, Deserialize)]
pub(super) struct QueryRequest {
    pub config: ChildConfig,
    pub query: Query,
    pub views: Views,
    pub answer: ReplyKind,
    pub spill_folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ReplyKind {
    Whole(Format),
    /// As JSON.
    Preview {
        rows: usize,
    },
    /// A line of JSON, and then the rows.
    Wire {
        binary: Vec<bool>,
    },
    /// As JSON.
    Description,
}

/// Answers the request that is on standard input. If the query is refused, this ends the process.
pub async fn serve() -> io::Result<()> {
    let request: QueryRequest = serde_json::from_reader(io::stdin().lock())?;
    watchdog::start(request.config.settings.sql.clone(), request.spill_folder.clone())?;
    child_process::prefer_for_oom_kill();
    let threads = QueryThreads::new(request.config.settings.sql.threads)?;
    match threads.spawn(request.run()).await? {
        Ok(()) => Ok(()),
        Err(OutputError::Query(refusal)) => watchdog::exit_with(&refusal),
        Err(OutputError::Write(error)) => Err(error),
    }
}

impl QueryRequest {
    async fn run(self) -> Result<(), OutputError> {
        let lake = self.config.lake().map_err(failure::of_lake)?;
        match self.answer(&lake).await {
            Err(OutputError::Query(refusal)) => Err(diagnose(&lake, &self.query, refusal).await.into()),
            outcome => outcome,
        }
    }

    async fn answer(&self, lake: &Lake) -> Result<(), OutputError> {
        let limits = &self.config.settings.sql;
        let resources = QueryResources::new(limits.clone(), limits.threads);
        let planned = PlannedQuery::new(lake, &self.query, &self.views, &resources).await?;
        let whole = async || planned.start(lake).await.map(|results| at_most(limits.max_rows, results));
        let mut out = BufWriter::new(io::stdout());
        match &self.answer {
            ReplyKind::Whole(format) => write_results(whole().await?, (*format).into(), &mut out).await?,
            ReplyKind::Preview { rows } => {
                let preview = preview(planned.start(lake).await?, *rows).await?;
                writeln!(out, "{}", to_json(&Preview { pin: planned.pin, ..preview }))?;
            }
            ReplyKind::Wire { binary } => {
                let mut results = whole().await?;
                let columns = wire::columns_of(&results.schema(), &planned.wire_names);
                writeln!(out, "{}", to_json(&WireResult { columns, pin: planned.pin, ..WireResult::default() }))?;
                while let Some(rows) = results.try_next().await.map_err(failure::of_query)? {
                    out.write_all(&wire::encode_rows(&rows, binary).map_err(failure::of_query)?)?;
                }
            }
            ReplyKind::Description => {
                let parameter_oids = planned.parameter_types.iter().map(|it| it.oid()).collect();
                let columns = wire::columns_of(&*planned.result_schema().await?, &planned.wire_names);
                writeln!(out, "{}", to_json(&WireDescription { parameter_oids, columns }))?;
            }
        }
        Ok(out.flush()?)
    }
}

fn at_most(max_rows: usize, results: Results) -> Results {
    let (schema, mut rows) = (results.schema(), 0);
    let count = move |batch: RecordBatch| {
        rows += batch.num_rows();
        let too_many = || {
            let cause = format!("the result has more than the {max_rows} rows of `sql.max_rows`: add a LIMIT");
            datafusion::error::DataFusionError::External(QueryError::OverLimit(cause).into())
        };
        future::ready(if rows > max_rows { Err(too_many()) } else { Ok(batch) })
    };
    Box::pin(RecordBatchStreamAdapter::new(schema, results.and_then(count)))
}

async fn preview(mut results: Results, wanted: usize) -> Result<Preview, QueryError> {
    let mut preview = Preview { columns: describe(&results.schema()), ..Preview::default() };
    while !preview.more {
        let Some(batch) = results.try_next().await.map_err(failure::of_query)? else { break };
        let shown = batch.slice(0, batch.num_rows().min(wanted - preview.rows.len()));
        let columns = shown.columns().iter().map(|column| as_text(column, |text| text));
        let columns = columns.collect::<Result<Vec<_>, _>>().map_err(failure::of_results)?;
        let mut values: Vec<_> = columns.iter().map(|column| column.iter()).collect();
        let next_row = |_| values.iter_mut().map(|column| column.next().flatten().map(str::to_owned)).collect();
        preview.rows.extend((0..shown.num_rows()).map(next_row));
        preview.more = shown.num_rows() < batch.num_rows();
    }
    Ok(preview)
}
