//! `spillway flow replay`: reads again what a flow has stored, and swaps the new rows in for the old, a step at a time.
//!
//! A replay never moves the flow's offsets, so the flow goes on landing rows, and a stopped replay loses no row.

use std::time::Duration;

use spillway_analytics::dead_letters::{DeadLetterWriter, ReplayRejects};
use spillway_analytics::lake::MissingRecords;
use spillway_analytics::sink::{FlowTable, OffsetRanges, ReplayedRecords, StagedRows};
use spillway_analytics::source::MAX_COLUMNS;
use spillway_analytics::transform::{FlowQuery, Reject, RejectLimit};
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::stores::log::{Consumer, Polled, Record, TopicState};
use tokio::time::Instant;

use crate::flow_catalog::{Catalog, Flow, Tuning};
use crate::workers::deduplication::trimming::earliest_starts;
use crate::workers::deduplication::{Deduplicator, RepeatSet};
use crate::workers::flow::FlowRunner;
use crate::workers::flow::lineage::Lineage;

/// A step ends once it has made this much Parquet, or taken this long. Each step rewrites the old files at its edges.
const STEP_BYTES: u64 = 1 << 30;
const STEP_TIME: Duration = Duration::from_secs(10 * 60);
/// One rewrite moves the fences of a table and of `rejected` twice each.
const STEP_ATTEMPTS: usize = 6;
const POLL_WAIT: Duration = Duration::from_millis(500);
/// Longer than a rebalance away from a killed replay takes.
const GIVE_UP_WITHOUT_PROGRESS: Duration = Duration::from_secs(90);

/// Replays `only`, or by default all that the log holds. The caller holds the topic's trim lease.
pub(crate) async fn replay(runner: &FlowRunner, flow: Flow, only: Option<MissingRecords>) -> LakeResult<()> {
    let (log, (query, table)) = (&runner.stores.log, runner.planner.open(&flow).await?);
    let topic = log.describe(flow.topic).await?;
    let mut spans = table.offsets().spans(&topic.incarnation, &table.stored(&**log, flow.topic, &topic).await?);
    let starts = earliest_starts(&runner.stores, flow.topic, &topic).await?;
    for span in &mut spans {
        span.ranges.retain(|partition, range| {
            let wanted =
                only.as_ref().map_or(0..range.end, |only| only.ranges.get(partition).cloned().unwrap_or_default());
            *range = range.start.max(starts[partition]).max(wanted.start)..range.end.min(wanted.end);
            range.start < range.end
        });
    }
    let tuning = flow.tuning_among(1, &runner.settings);
    let consumer = log.subscribe(flow.topic, &format!("replay-{}", flow.topic)).await?;
    let reject_limit = RejectLimit::new(tuning.max_rejects);
    let mut replay = Replay { runner, flow, query, table, topic, tuning, consumer, reject_limit };
    let outcome = replay.run(spans).await;
    replay.consumer.leave().await;
    outcome
}

struct Replay<'a> {
    runner: &'a FlowRunner,
    flow: Flow,
    query: FlowQuery,
    table: FlowTable,
    topic: TopicState,
    tuning: Tuning,
    consumer: Box<dyn Consumer>,
    reject_limit: RejectLimit,
}

/// New rows that no reader sees yet.
struct Step {
    span: OffsetRanges,
    /// The records of `span` that the log still has, which the new rows were made from.
    read: ReplayedRecords,
    lineage: Lineage,
    rows: StagedRows,
    rejected_rows: ReplayRejects,
    /// The rejects that are not in `rejected_rows` yet.
    rejects: Vec<Reject>,
    reject_bytes: usize,
}

impl Replay<'_> {
    async fn run(&mut self, spans: Vec<OffsetRanges>) -> LakeResult<()> {
        for mut left in spans {
            while !left.ranges.is_empty() {
                left = self.take_step(&left).await?;
            }
        }
        Ok(())
    }

    /// Returns the ranges left to replay. A rewrite of the table, which forgets a user, makes the step start again.
    async fn take_step(&mut self, span: &OffsetRanges) -> LakeResult<OffsetRanges> {
        for _ in 0..STEP_ATTEMPTS {
            let (step, left) = self.read_whole_step(span).await?;
            match self.swap_in(step).await {
                Err(LakeError::Fenced) => (self.query, self.table) = self.runner.planner.open(&self.flow).await?,
                outcome => return outcome.map(|()| left),
            }
        }
        Err(self.stopped("its table was rewritten again and again"))
    }

    /// Reads one step and returns the ranges left, once the flow's source has a column for each field in the step.
    async fn read_whole_step(&mut self, span: &OffsetRanges) -> LakeResult<(Step, OffsetRanges)> {
        // Each further try has at least one more column.
        for _ in 0..=MAX_COLUMNS {
            let mut left = span.clone();
            match self.read_step(&mut left).await {
                Err(LakeError::NewFields(fields)) => {
                    Catalog::add_columns(&self.runner.stores, &self.flow, &fields).await?
                }
                step => return Ok((step?, left)),
            }
            self.flow.source = Catalog::load(&self.runner.stores).await?.flow(&self.flow.name)?.source;
            (self.query, self.table) = self.runner.planner.open(&self.flow).await?;
        }
        Err(self.stopped("its source was changed"))
    }

    /// Reads one step, and takes the ranges read off the front of `left`.
    async fn read_step(&mut self, left: &mut OffsetRanges) -> LakeResult<Step> {
        let lineage = Lineage::of(&self.table, &self.topic, &left.lineage, self.tuning.max_rejects);
        let FlowRunner { lake, stores, .. } = self.runner;
        let (rows, dead_letters) =
            (self.table.new_rows()?, DeadLetterWriter::new(lake, stores, &self.flow.name, &left.lineage));
        let rejected_rows = ReplayRejects::new(dead_letters).await?;
        let (span, read) = (left.clone(), ReplayedRecords::default());
        let mut step = Step { span, read, lineage, rows, rejected_rows, rejects: Vec::new(), reject_bytes: 0 };
        step.span.ranges.values_mut().for_each(|range| range.end = range.start);
        let mut deduplicator = self.seek(left).await?;
        let (begun, mut progressed) = (Instant::now(), Instant::now());
        while !left.ranges.is_empty() && step.rows.flushed_bytes() < STEP_BYTES && begun.elapsed() < STEP_TIME {
            match self.consumer.poll(POLL_WAIT).await? {
                Polled::Assigned(_) => deduplicator = self.seek(left).await?,
                Polled::OutOfRange => return Err(self.stopped("its records left the log")),
                Polled::Nothing => {}
                Polled::Records(mut batch) => {
                    batch.records.retain(|Record { position, .. }| {
                        left.ranges.get(&position.partition).is_some_and(|range| range.contains(&position.offset))
                    });
                    batch.records.iter().for_each(|record| step.read.add(record.position));
                    let repeats = deduplicator.repeats(&batch.records).await?;
                    self.transform(&batch.records, &repeats, &mut step).await?;
                    for (partition, reached) in batch.reached {
                        if let Some((left, read)) =
                            left.ranges.get_mut(&partition).zip(step.span.ranges.get_mut(&partition))
                        {
                            left.start = reached.clamp(left.start, left.end);
                            (read.end, progressed) = (left.start, Instant::now());
                        }
                    }
                    left.ranges.retain(|_, range| !range.is_empty());
                }
            }
            if progressed.elapsed() > GIVE_UP_WITHOUT_PROGRESS {
                return Err(self.stopped("the log gave it no record"));
            }
        }
        Ok(step)
    }

    async fn seek(&mut self, left: &OffsetRanges) -> LakeResult<Deduplicator> {
        let mut offsets = self.topic.ends();
        offsets.extend(left.ranges.iter().map(|(&partition, range)| (partition, range.start)));
        self.consumer.start(&offsets).await?;
        let start = offsets.into_iter().map(|(partition, offset)| (partition, offset.into())).collect();
        let FlowRunner { windows, stores, .. } = self.runner;
        Ok(Deduplicator::resume(windows, &stores.log, self.flow.topic, &self.topic, &start).await?)
    }

    async fn transform(&mut self, mut records: &[Record], repeats: &RepeatSet, step: &mut Step) -> LakeResult<()> {
        while !records.is_empty() {
            let output = step.lineage.run(&self.query, records, repeats).await?;
            let run;
            (run, records) = records.split_at(output.stopped_at.unwrap_or(records.len()));
            self.reject_limit.measure(run, &output.rejects)?;
            for rows in &output.rows {
                step.rows.write(rows).await?;
            }
            step.reject_bytes += output.rejects.iter().map(Reject::bytes).sum::<usize>();
            step.rejects.extend(output.rejects);
            if (step.rows.bytes() + step.reject_bytes) as u64 >= self.tuning.file_size {
                self.flush(step).await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self, step: &mut Step) -> LakeResult<()> {
        step.reject_bytes = 0;
        let rejects = std::mem::take(&mut step.rejects);
        if !rejects.is_empty() {
            step.rejected_rows.add(rejects).await?;
        }
        step.rows.flush().await
    }

    async fn swap_in(&mut self, mut step: Step) -> LakeResult<()> {
        self.flush(&mut step).await?;
        let FlowRunner { stores, lake, settings, .. } = self.runner;
        let now = Catalog::load(stores).await?.flow(&self.flow.name)?;
        if (&now.query, &now.parameters) != (&self.flow.query, &self.flow.parameters) {
            return Err(self.stopped("the flow was changed"));
        }
        // After a truncation new records reuse old offsets, and their rows must not replace the old records' rows.
        let stored = self.table.stored(&*stores.log, self.flow.topic, &self.topic).await?;
        if step.span.ranges.iter().any(|(partition, range)| stored[partition] < range.end) {
            return Err(self.stopped("the log lost its newest records"));
        }
        self.table.swap(lake, &step.span, &step.read, step.rows, settings.lake.upkeep_memory).await?;
        step.rejected_rows.swap(&step.span, &step.read, settings.lake.upkeep_memory).await
    }

    fn stopped(&self, cause: &str) -> LakeError {
        let name = &self.flow.name;
        LakeError::invalid(format!("the replay of `{name}` stopped, since {cause}. No row is lost: replay again"))
    }
}
