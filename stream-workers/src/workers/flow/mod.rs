//! Runs one flow: takes batches from its queue, drops their repeats, puts them through its query, and commits.

pub mod carried;
pub mod commit;
pub mod lineage;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use spillway_analytics::transform::process_pool::TransformPool;
use spillway_analytics::transform::{FlowQuery, RejectLimit, TransformOutput};
use spillway_analytics::{Lake, LakeError, LakeResult, TableName};
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::Batch;
use spillway_domain::{StoreError, StoreResult, Stores};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use self::commit::{Committer, Permits};
use self::lineage::Lineage;
use super::deduplication::{Deduplicator, RepeatSet, Windows};
use crate::consumer::{Assignment, AttemptResult, Handler, Queue, Size};
use crate::coordination::Policies;
use crate::flow_catalog::{Catalog, Flow, FlowPlanner, FlowState, Tuning};

const BATCH_RECORDS: usize = 8192;
/// The longest wait for a batch to fill when records arrive slowly. Each run of a query has a fixed cost.
const LONGEST_LINGER: Duration = Duration::from_millis(250);
/// The commit interval while `spillway maintain` is waiting.
const EARLY_COMMIT_EVERY: Duration = Duration::from_millis(250);

/// What a worker last read from the index.
pub struct Instructions {
    pub catalog: Catalog,
    pub commit_early: bool,
    /// Taken before the read of the index began.
    pub read_at: Instant,
}

/// What all the flows of one worker run with.
#[derive(Clone)]
pub struct FlowRunner {
    pub(crate) stores: Stores,
    pub(crate) lake: Lake,
    pub(crate) settings: Arc<Settings>,
    pub(crate) planner: FlowPlanner,
    pub(crate) windows: Arc<Windows>,
    pub(crate) permits: Arc<Permits>,
}

impl FlowRunner {
    /// This runner, with the retention and the flow limits that the workers recorded.
    pub(crate) async fn following_workers(&self) -> StoreResult<Self> {
        let settings = Arc::new(Policies::load(&self.stores).await?.for_command(&self.settings));
        let pool = self.planner.pool.as_ref().map(|_| TransformPool::new(&settings, &self.stores.install));
        Ok(Self { settings, planner: FlowPlanner { pool, ..self.planner.clone() }, ..self.clone() })
    }
}

pub(crate) struct FlowHandler {
    pub runner: FlowRunner,
    pub name: TableName,
    pub instructions: watch::Receiver<Instructions>,
}

impl Handler for FlowHandler {
    async fn work(&self, assignment: Assignment) -> AttemptResult {
        // Read afresh: the supervisor's copy may be a second old.
        let catalog = Catalog::load(&self.runner.stores).await?;
        let revision = catalog.revision_of(&self.name);
        // A change is any other revision read after now, not merely a higher one: a restored index has a lower one.
        let read_at = Instant::now();
        let flow = catalog.flow(&self.name).ok().filter(|flow| flow.state == FlowState::Running);
        let tuning_among = |sharers| flow.as_ref().map(|flow| flow.tuning_among(sharers, &self.runner.settings));
        let tuning = tuning_among(catalog.definitions.len());
        drop(catalog);
        let changed = self.until(|Instructions { catalog, read_at: their_read_at, .. }| {
            *their_read_at > read_at
                && (catalog.revision_of(&self.name) != revision || tuning_among(catalog.definitions.len()) != tuning)
        });
        let Some(flow) = &flow else {
            changed.await;
            return Ok(());
        };
        let outcome = tokio::select! {
            () = changed => Ok(()),
            outcome = self.run(flow, assignment) => outcome,
        };
        match outcome {
            Err(LakeError::Invalid(cause)) => {
                tracing::error!(flow = self.name.as_str(), "failed: {cause}");
                // This stops the flow on every worker, unless the flow has changed since the revision that failed.
                let fail = |catalog: &mut Catalog| {
                    if catalog.revision_of(&flow.name) == flow.revision {
                        catalog.touch(&flow.name).state = FlowState::Failed { cause: cause.to_string() };
                    }
                    Ok(())
                };
                Ok(Catalog::update(&self.runner.stores, fail).await?)
            }
            Err(LakeError::NewFields(fields)) => Ok(Catalog::add_columns(&self.runner.stores, flow, &fields).await?),
            other => Ok(other?),
        }
    }
}

impl FlowHandler {
    async fn run(&self, flow: &Flow, assignment: Assignment) -> LakeResult<()> {
        let FlowRunner { stores, lake, settings, planner, windows, permits } = &self.runner;
        let tuning = flow.tuning(settings);
        let commit_every = tuning.commit_every.0;
        let (query, table) = planner.open(flow).await?;
        let query = query.sharing_memory(tuning.result_bytes, permits.oversize_results.clone());
        let mut committer =
            Committer::resume(stores, lake, flow, tuning, table, &assignment.topic, &assignment.partitions).await?;
        let limit = Size { bytes: tuning.queue_bytes as usize, records: tuning.queue_records.get() };
        let lineage = committer.lineage(&assignment.topic);
        let deduplicator =
            Deduplicator::resume(windows, &stores.log, flow.topic, &assignment.topic, &committer.checkpoints).await?;
        let input = assignment.start(committer.checkpoints.clone(), limit);

        let linger = LONGEST_LINGER.min(commit_every / 4);
        let size = Size { bytes: tuning.batch_bytes, records: BATCH_RECORDS };
        let batches = deduplicated(input.queue.clone(), deduplicator, size, linger);
        let mut outputs = transform_all(Arc::new(query), batches, lineage, tuning);
        let mut reject_limit = RejectLimit::new(tuning.max_rejects);
        let mut measure = |it: Transformed| reject_limit.measure(&it.batch.records, &it.output.rejects).map(|()| it);
        let ending = loop {
            let next = tokio::select! {
                biased;
                () = self.commit_is_due(committer.waiting_since(), commit_every) => {
                    committer.commit(permits).await?;
                    input.commit_to_log(committer.checkpoints.clone());
                    continue;
                }
                next = outputs.next() => next,
            };
            let Some(transformed) = next else { break Ok(()) };
            match transformed.and_then(|done| done.map(&mut measure).transpose()) {
                Ok(Some(done)) => committer.add(done.output, &done.batch, done.repeats).await?,
                ending => break ending.map(drop),
            }
            if committer.is_full() {
                committer.commit(permits).await?;
                input.commit_to_log(committer.checkpoints.clone());
            }
        };
        // Whatever ended the loop, the batches before that point are good, and are committed.
        committer.commit(permits).await.and(ending)
    }

    async fn commit_is_due(&self, waiting_since: Option<Instant>, commit_every: Duration) {
        let Some(since) = waiting_since else { return std::future::pending().await };
        let early = async {
            self.until(|instructions| instructions.commit_early).await;
            sleep_until(since + EARLY_COMMIT_EVERY).await;
        };
        tokio::select! {
            () = sleep_until(since + commit_every) => {}
            () = early => {}
        }
    }

    async fn until(&self, holds: impl FnMut(&Instructions) -> bool) {
        if self.instructions.clone().wait_for(holds).await.is_err() {
            std::future::pending().await
        }
    }
}

struct Deduplicated {
    batch: Batch,
    repeats: RepeatSet,
}

struct Transformed {
    batch: Batch,
    /// How many of the batch's records were repeats.
    repeats: usize,
    output: TransformOutput,
    /// The records cut from the batch's end, because the output was large enough.
    rest: Option<Deduplicated>,
}

/// `None` if a lookup has changed, so that the query must be planned again.
type Outcome = LakeResult<Option<Transformed>>;
type Outcomes = BoxStream<'static, Outcome>;
type Batches = BoxStream<'static, LakeResult<Deduplicated>>;

/// Deduplicates one batch at a time, since a window follows the log's order. The stream ends after an error.
fn deduplicated(queue: Queue, deduplicator: Deduplicator, size: Size, linger: Duration) -> Batches {
    let next = move |(queue, mut deduplicator): (Queue, Deduplicator)| async move {
        let Some(batch) = queue.take(size, linger).await else { return Ok(None) };
        // A task of its own, so that a commit of this flow does not keep a shared window locked from other flows.
        let work = async move {
            let repeats = deduplicator.repeats(&batch.records).await?;
            Ok(Some((Deduplicated { batch, repeats }, (queue, deduplicator))))
        };
        spawn(work).await
    };
    stream::try_unfold((queue, deduplicator), next).boxed()
}

/// Runs several batches at once, each as a task, and gives their results in the order of the log.
fn transform_all(query: Arc<FlowQuery>, batches: Batches, lineage: Lineage, tuning: Tuning) -> Outcomes {
    let start = move |batch: LakeResult<Deduplicated>| {
        let (query, lineage) = (query.clone(), lineage.clone());
        spawn(async move { transform(&query, &lineage, batch?).await })
    };
    let firsts = batches.map(start.clone()).buffered(tuning.concurrency.get());
    let next = move |(mut firsts, rest): (Outcomes, Option<Deduplicated>)| {
        let rest = rest.map(Ok).map(&start);
        async {
            let mut outcome = match rest {
                Some(rest) => rest.await,
                None => firsts.next().await?,
            };
            let rest = outcome.as_mut().ok().and_then(|done| done.as_mut()?.rest.take());
            Some((outcome, (firsts, rest)))
        }
    };
    stream::unfold((firsts.boxed(), None), next).boxed()
}

/// The task starts at once, and is aborted if the returned future is dropped.
fn spawn<T: Send + 'static>(
    work: impl Future<Output = LakeResult<T>> + Send + 'static,
) -> impl Future<Output = LakeResult<T>> {
    let joined = AbortOnDropHandle::new(tokio::spawn(work));
    async { joined.await.unwrap_or_else(|panic| Err(StoreError::refused(panic).into())) }
}

async fn transform(query: &FlowQuery, lineage: &Lineage, input: Deduplicated) -> Outcome {
    if !query.is_current().await? {
        return Ok(None);
    }
    let Deduplicated { mut batch, repeats } = input;
    let output = lineage.run(query, &batch.records, &repeats).await?;
    let rest = output.stopped_at.map(|index| batch.split_off(index));
    let count = batch.records.iter().filter(|record| repeats.contains(&record.position)).count();
    Ok(Some(Transformed { batch, repeats: count, output, rest: rest.map(|batch| Deduplicated { batch, repeats }) }))
}
