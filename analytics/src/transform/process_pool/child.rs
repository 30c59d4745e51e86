//! Inside a process of the pool: it answers requests until its worker goes, and ends itself once it passes a limit.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, process, thread};

use arrow::array::RecordBatch;
use spillway_domain::StoreError;
use tokio::net::UnixStream;

use super::protocol::{OUT_OF_MEMORY, OUT_OF_TIME, Outcome, PANICKED, PlanKey, Reply, Request, receive, send};
use crate::sql::QueryThreads;
use crate::sql::child_process::{self, CHECK_EVERY, ChildConfig, cpu_time, memory_in_use, orphan_check};
use crate::transform::lookups::LookupCache;
use crate::transform::plan::{Plan, PlanSource, SelectError};
use crate::{LakeError, LakeResult};

/// What the process may have used by the end of a request.
#[derive(Clone, Copy)]
struct Limits {
    bytes: u64,
    cpu_time: Duration,
}

/// Serves the socket that is its standard input.
pub async fn serve() -> io::Result<()> {
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (limits, watched) = mpsc::channel();
    thread::Builder::new().name("watchdog".into()).spawn(move || enforce(&watched))?;
    child_process::prefer_for_oom_kill();
    let threads = QueryThreads::new(NonZeroUsize::MIN)?;
    threads
        .spawn(async move { answer_all(UnixStream::from_std(socket)?, limits).await })
        .await
        .unwrap_or_else(|_| process::exit(PANICKED))
}

async fn answer_all(mut socket: UnixStream, watchdog: mpsc::Sender<Option<Limits>>) -> io::Result<()> {
    let (config, _) = receive::<ChildConfig>(&mut socket).await?;
    let settings = config.settings.flows.clone();
    let bytes = settings.memory.as_u64().saturating_add(settings.lookup_bytes.as_u64());
    let mut plans = Plans { config, planned: HashMap::new(), lookups: LookupCache::default() };
    loop {
        let (request, rows) = receive(&mut socket).await?;
        let allowed = if let Request::Select { cpu_time, .. } = request { cpu_time } else { settings.timeout.0 };
        let before = cpu_time();
        watchdog.send(Some(Limits { bytes, cpu_time: before.saturating_add(allowed) })).map_err(io::Error::other)?;
        let (outcome, batches) = match request {
            Request::Plan { key, source } => {
                plans.add(key, &source).await.unwrap_or_else(|it| (outcome_of(it), Vec::new()))
            }
            Request::Select { key, max_bytes, .. } => match plans.planned[&key].select(&rows[0], max_bytes).await {
                Ok(selected) => (Outcome::Selected(cpu_time() - before), selected),
                Err(failure) => (Outcome::Refused(failure), Vec::new()),
            },
        };
        let is_exhausted = memory_in_use() > bytes - settings.memory.as_u64() / 2;
        send(&mut socket, &Reply { outcome, is_exhausted }, batches).await?;
        watchdog.send(None).map_err(io::Error::other)?;
    }
}

/// The cached plans and lookups. Nothing is evicted: a process that uses too much memory is replaced.
struct Plans {
    config: ChildConfig,
    planned: HashMap<PlanKey, Plan>,
    lookups: LookupCache,
}

impl Plans {
    async fn add(&mut self, key: PlanKey, source: &PlanSource) -> LakeResult<(Outcome, Vec<RecordBatch>)> {
        let budget = self.config.settings.flows.lookup_bytes;
        let lookups = match source.lookups.is_empty() {
            true => Vec::new(),
            false => self.lookups.load(&self.config.lake()?, &source.lookups, budget).await?,
        };
        let plan = Plan::new(source, &lookups).await?;
        let reply = (Outcome::Planned(plan.aliases.clone()), vec![RecordBatch::new_empty(plan.output.clone())]);
        self.planned.insert(key, plan);
        Ok(reply)
    }
}

fn outcome_of(error: LakeError) -> Outcome {
    match error {
        LakeError::Invalid(cause) => Outcome::Refused(SelectError::Failed(cause.to_string())),
        LakeError::Store(StoreError::Unavailable { source, .. }) => Outcome::Outage(source.to_string()),
        LakeError::Damaged(cause) => Outcome::Damaged(cause.to_string()),
        lasting => Outcome::Unreadable(lasting.to_string()),
    }
}

/// The watchdog: ends the process once a request passes its limits. Sleeps between requests.
fn enforce(orders: &Receiver<Option<Limits>>) {
    let (mut current, is_orphan) = (None, orphan_check());
    loop {
        match (orders.recv_timeout(if current.is_some() { CHECK_EVERY } else { Duration::MAX }), current) {
            (Ok(next), _) => current = next,
            (Err(RecvTimeoutError::Disconnected), _) => return,
            (_, Some(limits)) if memory_in_use() > limits.bytes => process::exit(OUT_OF_MEMORY),
            (_, Some(limits)) if cpu_time() > limits.cpu_time || is_orphan() => process::exit(OUT_OF_TIME),
            _ => {}
        }
    }
}
