//! A flow's query: turns each batch of records into rows and rejects.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use bytesize::ByteSize;
use spillway_domain::StoreError;
use spillway_domain::stores::log::{Record, Topic};
use spillway_schemas::{DecodeError, RejectRecord};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::exact_values::check_exact;
use super::input::{Input, TopicInput};
use super::lookups::{LookupCache, LookupTables};
use super::plan::{Plan, PlanSource, SelectError, Selection, size_of_rows};
use super::process_pool::{RemotePlan, Slot, TransformPool};
use super::slices::{SliceLimit, Slices};
use super::stateless::SOURCE_ROW;
use super::statement::Parameters;
use super::users_flow::UsersFlow;
use super::{MAX_OUTPUT_BYTES, Reject, RejectLimit};
use crate::delta::{DATE, check_years, fit};
use crate::forget::{Aliases, Mask, TableKind};
use crate::source::SourceDecoder;
use crate::{Lake, LakeResult};

/// A batch is cut short after this long, so that a slow query still commits.
const LONGEST_RUN: Duration = Duration::from_secs(5);

pub struct FlowQuery {
    engine: Engine,
    input: TopicInput,
    /// `None` for one of our own topics.
    decoder: Option<SourceDecoder>,
    /// The columns that the query selects, then the place in the log.
    output: SchemaRef,
    /// The columns of the flow's table. Their types may be older, as after a lookup was imported anew.
    stored: SchemaRef,
    lookups: LookupTables,
    mask: Mask,
    pub(crate) aliases: Aliases,
    /// The items that nodes rejected go to `rejected` once, through the topic's built-in flow.
    keeps_posted_rejects: bool,
    slice_limit: SliceLimit,
    share: Option<MemoryShare>,
}

enum Engine {
    InProcess(Box<Plan>),
    InPool(RemotePlan),
}

/// A flow's part of the memory that all flows' results may take.
struct MemoryShare {
    bytes: usize,
    turns: Arc<Semaphore>,
    /// All of this flow's batches share one permit, or a later batch could block an earlier one for ever.
    turn: Mutex<Weak<OwnedSemaphorePermit>>,
}

#[derive(Default)]
pub struct TransformOutput {
    pub rows: Vec<RecordBatch>,
    pub bytes: usize,
    /// In order of partition and offset.
    pub rejects: Vec<Reject>,
    /// The records from this index on have yet to be run.
    pub stopped_at: Option<usize>,
    /// Held if one record's rows exceeded the flow's share. Other flows wait for it, so drop it once they are stored.
    pub oversize_turn: Option<Arc<OwnedSemaphorePermit>>,
}

impl TransformOutput {
    fn stop_at(&mut self, next: &Record, records: &[Record]) {
        let run: HashSet<_> =
            records.iter().map(|record| record.position).take_while(|at| *at != next.position).collect();
        self.rejects.retain(|reject| run.contains(&reject.position));
        self.stopped_at = Some(run.len());
    }
}

impl FlowQuery {
    /// Plans a user's flow over `events`, `logs` or its source, to run within the limits of `pool`.
    pub async fn plan(lake: &Lake, flow: UsersFlow<'_>, pool: &TransformPool) -> LakeResult<Self> {
        let (source, lookups, decoder) = flow.resolve(lake).await?;
        let input = TopicInput::of(&source.input)?;
        let (plan, output, aliases) = pool.plan(source).await?;
        Ok(Self { lookups, decoder, ..Self::new(Engine::InPool(plan), input, output, aliases) })
    }

    /// As [`Self::plan`], to run in this process with no limit on memory or time.
    pub async fn plan_trusted(lake: &Lake, flow: UsersFlow<'_>, budget: ByteSize) -> LakeResult<Self> {
        let (source, lookups, decoder) = flow.resolve(lake).await?;
        let loaded = LookupCache::default().load(lake, &source.lookups, budget).await?;
        Ok(Self { lookups, decoder, ..Self::in_process(&source.input, Plan::new(&source, &loaded).await?)? })
    }

    /// Plans one of Spillway's own flows, which alone may read `pastes`.
    pub async fn plan_built_in(topic: Topic, sql: &str) -> LakeResult<Self> {
        let (input, parameters) = (Input::Own(topic), Parameters::new());
        let source = PlanSource { input, sql: sql.to_owned(), parameters, lookups: Vec::new() };
        let query = Self::in_process(&source.input, Plan::new(&source, &[]).await?)?;
        Ok(Self { keeps_posted_rejects: topic != Topic::Pastes, ..query })
    }

    fn in_process(input: &Input, plan: Plan) -> LakeResult<Self> {
        let (output, aliases) = (plan.output.clone(), plan.aliases.clone());
        Ok(Self::new(Engine::InProcess(Box::new(plan)), TopicInput::of(input)?, output, aliases))
    }

    fn new(engine: Engine, input: TopicInput, output: SchemaRef, aliases: Aliases) -> Self {
        let (decoder, lookups, mask, slice_limit, share, keeps_posted_rejects) = Default::default();
        let stored = output.clone();
        Self {
            engine,
            input,
            decoder,
            output,
            stored,
            lookups,
            mask,
            aliases,
            keeps_posted_rejects,
            slice_limit,
            share,
        }
    }

    /// From now on the query rejects a row that a table with these columns cannot hold as it is.
    pub fn writing_to(self, stored: SchemaRef) -> Self {
        Self { stored, ..self }
    }

    /// Makes the query see pseudonyms for forgotten names. `mask` must be loaded after the table's fence was read.
    pub fn masked_by(self, mask: Mask) -> Self {
        Self { mask, ..self }
    }

    /// Limits a batch's output to about `bytes`. A record that alone makes more takes a permit from `turns`.
    pub fn sharing_memory(self, bytes: usize, turns: Arc<Semaphore>) -> Self {
        Self { share: (bytes < MAX_OUTPUT_BYTES).then(|| MemoryShare { bytes, turns, turn: Mutex::default() }), ..self }
    }

    pub fn topic(&self) -> Topic {
        self.input.topic
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.output
    }

    pub(crate) fn partition_by(&self) -> &'static [&'static str] {
        if self.output.column_with_name(DATE).is_some() { &[DATE] } else { &[] }
    }

    /// False once a lookup has a newer version, which only a new plan sees.
    pub async fn is_current(&self) -> LakeResult<bool> {
        self.lookups.are_current().await
    }

    /// Every record that is run ends up in the rows, filtered out, or in the rejects. Finding a failing row is slow, so
    /// this gives up once the rejects pass their limit.
    pub async fn run(&self, incarnation: &str, records: &[Record], max_rejects: u64) -> LakeResult<TransformOutput> {
        // Reserves a process first, so that no flow holds decoded rows while it waits for one.
        let mut slot = match &self.engine {
            Engine::InProcess(_) => None,
            Engine::InPool(plan) => Some(plan.reserve().await),
        };
        let mut output = TransformOutput::default();
        let mut read = match &self.decoder {
            Some(decoder) => {
                let decoded = decoder.decode(records).await?;
                let count = decoded.rows.num_rows() + decoded.unusable.len();
                output.stopped_at = (count < records.len()).then_some(count);
                self.input.with_places(incarnation, &records[..count], decoded)?
            }
            None => self.input.read(incarnation, records)?,
        };
        read.rows = self.mask.apply_to_input(read.rows, self.topic())?;
        for (record, cause) in read.unusable {
            output.rejects.extend(self.reject_undecodable(record, &cause)?);
        }

        let max_bytes = self.share.as_ref().map_or(MAX_OUTPUT_BYTES, |share| share.bytes);
        let (mut limit, begun) = (RejectLimit::new(max_rejects), Instant::now());
        let mut slices = Slices::of(read.rows.num_rows(), &self.slice_limit);
        while let Some(slice) = slices.next() {
            if output.bytes >= max_bytes / 2 || (slice.start > 0 && begun.elapsed() > LONGEST_RUN) {
                output.stop_at(read.sources[slice.start], records);
                break;
            }
            let input = read.rows.slice(slice.start, slice.len());
            let mut selection = self.select(slot.take(), &input, max_bytes).await?;
            if let (Err(SelectError::TooLarge), 1, Some(share)) = (&selection, slice.len(), &self.share) {
                output.oversize_turn = Some(share.await_turn().await);
                selection = self.select(None, &input, MAX_OUTPUT_BYTES).await?;
            }
            match selection {
                Ok(rows) => {
                    limit.passed(slice.len());
                    output.bytes += rows.iter().map(size_of_rows).sum::<LakeResult<usize>>()?;
                    output.rows.extend(rows);
                    if matches!(&self.engine, Engine::InPool(plan) if plan.has_time_to_spare()) {
                        slices.after_quick_run(&slice);
                    }
                }
                Err(failure) if slice.len() == 1 => {
                    let (record, cause) = (read.sources[slice.start], cause_of(failure));
                    let reject = match &self.decoder {
                        Some(decoder) => Reject::of(record, &cause, decoder.show(record).as_deref()),
                        None => self.input.reject(record, &input, &cause)?,
                    };
                    limit.rejected(&reject.cause)?;
                    output.rejects.push(reject);
                }
                Err(SelectError::OverLimit(_)) => slices.after_overrun(slice),
                Err(_) => slices.after_failure(slice),
            }
        }
        output.rejects.sort_by_key(|reject| reject.position);
        Ok(output)
    }

    fn reject_undecodable(&self, record: &Record, cause: &DecodeError) -> LakeResult<Option<Reject>> {
        if let Some(decoder) = &self.decoder {
            let reject = Reject::of(record, &cause.to_string(), decoder.show(record).as_deref());
            return Ok(Some(Reject { is_exempt: *cause == DecodeError::Tombstone, ..reject }));
        }
        if self.topic() == Topic::Pastes && matches!(cause, DecodeError::UnknownSchema(_)) {
            // `rejected` keeps no payload of this topic, so passing the record would lose its row for good.
            let cause = format!("offset {} of `pastes` has an {cause}: upgrade Spillway", record.position.offset);
            return Err(StoreError::refused(cause).into());
        }
        Ok(match RejectRecord::decode(&record.payload) {
            Some(posted) => self.keeps_posted_rejects.then(|| Reject::posted(record, posted)),
            None => Some(Reject::undecodable(self.topic(), record, cause)),
        })
    }

    /// The outer error is a failure that these rows did not cause.
    async fn select(&self, slot: Option<Slot<'_>>, rows: &RecordBatch, max_bytes: usize) -> LakeResult<Selection> {
        let selection = match &self.engine {
            Engine::InProcess(plan) => plan.select(rows, max_bytes).await,
            Engine::InPool(plan) => plan.select(slot, rows, max_bytes).await?,
        };
        let fit_to_table =
            |results: &RecordBatch| self.fit_to_table(results, rows).map_err(|it| SelectError::Failed(it.to_string()));
        Ok(selection.and_then(|selected| selected.iter().map(fit_to_table).collect()))
    }

    fn fit_to_table(&self, results: &RecordBatch, sources: &RecordBatch) -> LakeResult<RecordBatch> {
        let (fitted, kind) = (fit(results, &self.output)?, TableKind::Records(self.aliases.clone()));
        let fitted = self.mask.apply_to_output(fitted, &kind, || take_record_batch(sources, &results[SOURCE_ROW]))?;
        check_exact(&fitted, &self.stored)?;
        check_years(&fit(&fitted, &self.stored)?)?;
        Ok(fitted)
    }
}

impl MemoryShare {
    async fn await_turn(&self) -> Arc<OwnedSemaphorePermit> {
        let mut held = self.turn.lock().await;
        let turn = match held.upgrade() {
            Some(turn) => turn,
            None => Arc::new(self.turns.clone().acquire_owned().await.expect("the semaphore is never closed")),
        };
        *held = Arc::downgrade(&turn);
        turn
    }
}

fn cause_of(failure: SelectError) -> String {
    match failure {
        SelectError::Failed(cause) | SelectError::OverLimit(cause) => cause,
        SelectError::TooLarge => {
            format!("the query makes more than {} of rows from it", ByteSize(MAX_OUTPUT_BYTES as u64))
        }
    }
}
