//! Runs one flow: takes batches from its queue, drops their repeats, puts them through its query, and says when to commit.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use spillway_analytics::transform::{FlowQuery, RejectLimit, TransformOutput};
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::StoreError;
use spillway_domain::stores::log::{Batch, Position, Topic, flow_group};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::commit::Committer;
use super::lineage::Lineage;
use super::{Catalog, Flow, State, Tuning};
use crate::Pipeline;
use crate::consumer::{Assignment, Feed, Halt, Job, Queue, Size};
use crate::deduplication::Deduplicator;

const BATCH_RECORDS: usize = 8192;
/// How long a trickle is gathered, since each run of a query has a fixed cost.
const LONGEST_LINGER: Duration = Duration::from_millis(250);
/// The commit interval while `spillway maintain` is waiting.
const HURRIED: Duration = Duration::from_millis(250);

/// What a worker last read from the index.
pub struct Orders {
    pub catalog: Catalog,
    pub hurry: bool,
    /// Before the reading began.
    pub read_at: Instant,
}

pub struct FlowJob {
    pipeline: Pipeline,
    name: TableName,
    topic: Topic,
    orders: watch::Receiver<Orders>,
}

impl Job for FlowJob {
    fn name(&self) -> &str {
        self.name.as_str()
    }

    fn group(&self) -> String {
        flow_group(self.name.as_str())
    }

    fn topic(&self) -> Topic {
        self.topic
    }

    async fn work(&self, assignment: Assignment) -> Result<(), Halt> {
        // Read afresh: orders may be a second old.
        let catalog = Catalog::load(&self.pipeline.stores).await?;
        let revision = catalog.revision_of(&self.name);
        // Not merely a higher revision: a restored index has a lower one.
        let read_at = Instant::now();
        let flow = catalog.flow(&self.name).ok().filter(|flow| flow.state == State::Running);
        let tuning_among = |sharers| flow.as_ref().map(|flow| flow.tuning_among(sharers, &self.pipeline.settings));
        let tuning = tuning_among(catalog.definitions.len());
        drop(catalog);
        let changed = self.until(|Orders { catalog, read_at: orders_read_at, .. }| {
            *orders_read_at > read_at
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
                tracing::error!(flow = self.name(), "failed: {cause}");
                Ok(self.pipeline.fail_flow(flow, &cause.to_string()).await?)
            }
            other => Ok(other?),
        }
    }
}

impl FlowJob {
    pub fn new(pipeline: Pipeline, name: TableName, topic: Topic, orders: watch::Receiver<Orders>) -> Self {
        Self { pipeline, name, topic, orders }
    }

    async fn run(&self, flow: &Flow, assignment: Assignment) -> LakeResult<()> {
        let tuning = flow.tuning(&self.pipeline.settings);
        let commit_every = tuning.commit_every.0;
        let (query, table) = flow.open(&self.pipeline).await?;
        let query = query.sharing_memory(tuning.result_bytes, self.pipeline.turns.oversize_results.clone());
        let mut committer =
            Committer::resume(&self.pipeline, flow, table, &assignment.topic, &assignment.partitions).await?;
        let limit = Size { bytes: tuning.queue_bytes as usize, records: tuning.queue_records.get() };
        let lineage = committer.lineage(&assignment.topic);
        let deduplicator =
            Deduplicator::resume(&self.pipeline, self.topic, &assignment.topic, committer.checkpoints()).await?;
        let feed = assignment.start(committer.checkpoints().clone(), limit);

        let linger = LONGEST_LINGER.min(commit_every / 4);
        let batches =
            deduplicated(&feed, deduplicator, Size { bytes: tuning.batch_bytes, records: BATCH_RECORDS }, linger);
        let mut outputs = transform_all(Arc::new(query), batches, lineage, tuning);
        let mut gauge = RejectLimit::new(tuning.max_rejects);
        let ending = loop {
            let next = tokio::select! {
                biased;
                () = self.commit_is_due(committer.waiting_since(), commit_every) => {
                    committer.commit().await?;
                    feed.commit_to_log(committer.checkpoints().clone());
                    continue;
                }
                next = outputs.next() => next,
            };
            let Some(transformed) = next else { break Ok(()) };
            match transformed.and_then(|done| done.map(|done| done.measured_by(&mut gauge)).transpose()) {
                Ok(Some(done)) => committer.add(done.output, &done.batch, done.repeats).await?,
                ending => break ending.map(drop),
            }
            if committer.is_full() {
                committer.commit().await?;
                feed.commit_to_log(committer.checkpoints().clone());
            }
        };
        // Whatever ended the loop, the batches before it are good.
        committer.commit().await.and(ending)
    }

    async fn commit_is_due(&self, waiting_since: Option<Instant>, commit_every: Duration) {
        let Some(since) = waiting_since else { return std::future::pending().await };
        let hurried = async {
            self.until(|orders| orders.hurry).await;
            sleep_until(since + HURRIED).await;
        };
        tokio::select! {
            () = sleep_until(since + commit_every) => {}
            () = hurried => {}
        }
    }

    async fn until(&self, holds: impl FnMut(&Orders) -> bool) {
        if self.orders.clone().wait_for(holds).await.is_err() {
            std::future::pending().await
        }
    }
}

struct Deduplicated {
    batch: Batch,
    repeats: HashSet<Position>,
}

struct Transformed {
    batch: Batch,
    /// How many of its records were repeats.
    repeats: usize,
    output: TransformOutput,
    /// What was cut from the batch's end, because its output was large enough.
    rest: Option<Deduplicated>,
}

/// `None` if a lookup has changed, so that the query must be planned again.
type Outcome = LakeResult<Option<Transformed>>;

/// One batch at a time, since a window follows the log's order. It ends after an error.
fn deduplicated(
    feed: &Feed,
    deduplicator: Deduplicator,
    size: Size,
    linger: Duration,
) -> BoxStream<'static, LakeResult<Deduplicated>> {
    let next = move |(queue, mut deduplicator): (Queue, Deduplicator)| async move {
        let Some(batch) = queue.take(size, linger).await else { return Ok(None) };
        // As a task, so that a commit of this flow does not keep a shared window from the others.
        let work = async move {
            let repeats = deduplicator.repeats(&batch.records).await?;
            Ok(Some((Deduplicated { batch, repeats }, (queue, deduplicator))))
        };
        spawn(work).await
    };
    stream::try_unfold((feed.queue.clone(), deduplicator), next).boxed()
}

/// Runs several batches at once, each as a task, and gives their results in the order of the log.
fn transform_all(
    query: Arc<FlowQuery>,
    batches: BoxStream<'static, LakeResult<Deduplicated>>,
    lineage: Lineage,
    tuning: Tuning,
) -> BoxStream<'static, Outcome> {
    let start = move |batch: LakeResult<Deduplicated>| {
        let (query, lineage) = (query.clone(), lineage.clone());
        spawn(async move { transform(&query, &lineage, batch?, tuning.max_rejects).await })
    };
    let firsts = batches.map(start.clone()).buffered(tuning.concurrency.get());
    let next = move |(mut firsts, rest): (BoxStream<'static, Outcome>, Option<Deduplicated>)| {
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

/// It starts at once, and stops if the result is dropped.
fn spawn<T: Send + 'static>(
    work: impl Future<Output = LakeResult<T>> + Send + 'static,
) -> impl Future<Output = LakeResult<T>> {
    let joined = AbortOnDropHandle::new(tokio::spawn(work));
    async { joined.await.unwrap_or_else(|panic| Err(StoreError::refused(panic).into())) }
}

async fn transform(query: &FlowQuery, lineage: &Lineage, input: Deduplicated, max_rejects: u64) -> Outcome {
    if !query.is_current().await? {
        return Ok(None);
    }
    let Deduplicated { mut batch, repeats } = input;
    let output = lineage.run(query, &batch.records, &repeats, max_rejects).await?;
    let rest = output.stopped_at.map(|index| batch.split_off(index));
    let count = batch.records.iter().filter(|record| repeats.contains(&record.position)).count();
    Ok(Some(Transformed { batch, repeats: count, output, rest: rest.map(|batch| Deduplicated { batch, repeats }) }))
}

impl Transformed {
    fn measured_by(self, gauge: &mut RejectLimit) -> LakeResult<Self> {
        gauge.measure(&self.batch.records, &self.output.rejects).map(|()| self)
    }
}
