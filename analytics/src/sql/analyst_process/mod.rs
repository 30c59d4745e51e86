//! Runs each query of a remote analyst in a child process of its own, `sql.concurrency` at a time.

mod child;
mod watchdog;

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use spillway_domain::Stores;
use spillway_domain::accounts::TableAccess;
use spillway_domain::services::sql::{Format, Preview, Query, QueryError, QueryService, Table, WireResult};
use spillway_domain::services::sql_wire::WireDescription;
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::Index;
use spillway_domain::time::Period;
use spillway_domain::views::Views;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use self::child::serve;
use self::child::{QueryRequest, ReplyKind};
use super::catalog::Catalog;
use super::child_process::{self, ChildConfig};
use super::session::unbounded_session;
use super::{QueryThreads, check_as_of, describe, failure, statement};
use crate::{Lake, LakeResult};

/// The command of this same program that calls [`serve`].
pub const COMMAND: &str = "sql-job";
const MAX_STDERR_BYTES: u64 = 64 * 1024;

pub struct AnalystProcessPool {
    lake: Lake,
    index: Arc<dyn Index>,
    config: ChildConfig,
    history: Period,
    slots: Semaphore,
}

impl AnalystProcessPool {
    pub fn new(settings: &Settings, Stores { index, install, .. }: &Stores) -> LakeResult<Self> {
        Ok(Self {
            index: index.clone(),
            lake: Lake::new(settings, install)?,
            config: ChildConfig::new(settings, install),
            history: settings.lake.history,
            slots: Semaphore::new(settings.sql.concurrency.get().min(Semaphore::MAX_PERMITS)),
        })
    }

    async fn ask(&self, query: Query, answer: ReplyKind) -> Result<Vec<u8>, QueryError> {
        statement::check_size(&query.sql)?;
        check_as_of(query.as_of.or(query.pin.as_ref().and_then(|pin| pin.now)), self.history)?;
        let limits = &self.config.settings.sql;
        let _slot = timeout(limits.queue_wait.0, self.slots.acquire()).await.map_err(|_| QueryError::Busy)?;
        // The folder is ours to remove, since a process that is killed leaves what it spilled.
        let spill_folder = tempfile::Builder::new().prefix("spillway-query.").tempdir().map_err(cannot_run)?;
        let (config, views) = (self.config.clone(), self.views().await?);
        let request = QueryRequest { config, query, views, answer, spill_folder: spill_folder.path().into() };
        let mut process = start(spill_folder.path()).await.map_err(cannot_run)?;
        let outcome = timeout(limits.timeout.0, exchange(&mut process, &request)).await;
        process.kill().await.map_err(cannot_run)?;
        outcome.unwrap_or_else(|_| Err(watchdog::out_of_time(limits)))
    }

    async fn views(&self) -> Result<Views, QueryError> {
        Views::load(&*self.index).await.map_err(|error| failure::of_lake(error.into()))
    }
}

#[async_trait]
impl QueryService for AnalystProcessPool {
    async fn query(&self, query: Query, format: Format) -> Result<Bytes, QueryError> {
        self.ask(query, ReplyKind::Whole(format)).await.map(Bytes::from)
    }

    async fn preview(&self, query: Query, rows: usize) -> Result<Preview, QueryError> {
        let json = self.ask(query, ReplyKind::Preview { rows: rows.min(self.config.settings.sql.max_rows) }).await?;
        parse(&json)
    }

    async fn wire_result(&self, query: Query, binary: Vec<bool>) -> Result<WireResult, QueryError> {
        let mut reply = Bytes::from(self.ask(query, ReplyKind::Wire { binary }).await?);
        let header = reply.split_to(reply.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        Ok(WireResult { rows: reply, ..parse(&header)? })
    }

    async fn describe(&self, query: Query) -> Result<WireDescription, QueryError> {
        parse(&self.ask(query, ReplyKind::Description).await?)
    }

    /// It plans no query but the operator's views, so it needs no process.
    async fn tables(&self, access: &TableAccess) -> Result<Vec<Table>, QueryError> {
        let (lake, views) = (self.lake.clone(), self.views().await?);
        let reader = Query { tables: access.clone(), ..Query::default() };
        let listing = async move {
            let context = unbounded_session(&lake).await?;
            Catalog::register(&lake, &reader, &views, &context).await?.relations().await
        };
        let threads = QueryThreads::new(NonZeroUsize::MIN).map_err(cannot_run)?;
        let relations = threads.spawn(listing).await.map_err(cannot_run)?.map_err(failure::of_lake)?;
        Ok(relations.into_iter().map(|it| Table { columns: describe(&it.schema), name: it.name }).collect())
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, QueryError> {
    serde_json::from_slice(json).map_err(cannot_run)
}

async fn start(spill_folder: &Path) -> io::Result<Child> {
    let mut command = child_process::command(COMMAND);
    command.env("TMPDIR", spill_folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    child_process::spawn(command).await
}

/// The request goes to standard input, its answer comes from standard output, and a refusal from standard error.
async fn exchange(process: &mut Child, request: &QueryRequest) -> Result<Vec<u8>, QueryError> {
    let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
    let (Some(mut input), Some(output), Some(errors)) = pipes else { unreachable!("`start` pipes all three") };
    input.write_all(&serde_json::to_vec(request).map_err(cannot_run)?).await.map_err(cannot_run)?;
    drop(input);

    let limit = request.config.settings.sql.result_bytes;
    let answer = async {
        let answer = read(output, limit.as_u64().saturating_add(1)).await?;
        if answer.len() as u64 > limit.as_u64() {
            return Err(QueryError::OverLimit(format!("the result is larger than the {limit} of `sql.result_bytes`")));
        }
        Ok(answer)
    };
    let (answer, stderr) = tokio::try_join!(answer, read(errors, MAX_STDERR_BYTES))?;
    let status = process.wait().await.map_err(cannot_run)?;
    if status.success() {
        return Ok(answer);
    }
    Err(cause_of(status, &String::from_utf8_lossy(&stderr)))
}

fn cause_of(status: ExitStatus, stderr: &str) -> QueryError {
    if let Some(refusal) = stderr.lines().find_map(|line| serde_json::from_str(line).ok()) {
        return refusal;
    }
    if stderr.contains("memory allocation of") || stderr.contains("capacity overflow") {
        return failure::out_of_memory();
    }
    tracing::warn!("a query ended with {status}: {stderr}");
    if stderr.contains("panicked") || stderr.contains("stack overflow") {
        return QueryError::Invalid("the engine failed on this query: try it in other words".into());
    }
    cannot_run(format!("it ended with {status}"))
}

async fn read(pipe: impl AsyncRead + Unpin, most_bytes: u64) -> Result<Vec<u8>, QueryError> {
    let mut bytes = Vec::new();
    pipe.take(most_bytes).read_to_end(&mut bytes).await.map_err(cannot_run)?;
    Ok(bytes)
}

fn cannot_run(cause: impl std::fmt::Display) -> QueryError {
    QueryError::Unavailable(format!("cannot run the query's process: {cause}"))
}
