//! One member of a consumer group. Its calls block.
//!
//! The group decides which partitions are ours, but librdkafka is told to read them only once the caller has said
//! where from. We keep each next offset ourselves, so reading can stop and start again at any time and skip nothing.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use spillway_domain::stores::log::{Batch, Checkpoints, Offsets, Partition, Topic, offsets_of};
use spillway_domain::{StoreError, StoreResult};

use super::batch_consumer::{BatchConsumer, Fetched};
use super::brokers::{Brokers, METADATA_REFRESH, code_of, is_connection_error, millis};
use super::{commit_metadata, ffi};
use crate::record_limits::BatchBudget;

/// librdkafka stops fetching once it holds this much, or this many records: each costs it some 300 bytes besides.
/// On top comes one response from each broker, of [`FETCH_BYTES`] or a single batch.
const PREFETCH_KIB: usize = 1024;
const PREFETCH_RECORDS: usize = 8192;
const FETCH_BYTES: usize = 512 << 10;
/// How soon librdkafka checks a full queue again. Its default, a second, would starve a queue this small.
const PREFETCH_RETRY: Duration = Duration::from_millis(5);
/// How long a fetch waits for new records, and so how long a restart may wait behind it.
const FETCH_WAIT: Duration = Duration::from_millis(250);

/// A pause this short only stops polling the client, which keeps the records that it has prefetched.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// How long the caller may go without polling before the group gives our partitions away.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(60);
/// The client returns nothing after serving an event that it does not pass on, so it is asked several times.
const EVENTS_A_POLL: usize = 16;
const HEARTBEATS_PER_SESSION: u32 = 5;
const TOPIC_CHECK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Assignment {
    /// Grows with every rebalance, and when the member leaves.
    pub number: u64,
    pub partitions: Vec<Partition>,
    pub incarnation: String,
}

pub enum MemberEvent {
    Nothing,
    Assigned(Assignment),
    Records(Batch),
    OutOfRange,
}

pub struct GroupMember {
    brokers: Arc<Brokers>,
    topic: &'static str,
    group: String,
    client: Option<BatchConsumer<RebalanceContext>>,
    assignment: Assignment,
    /// The next offset of each partition. Empty until the caller starts this assignment.
    next: Offsets,
    /// Whether the client is reading on from `next`.
    reading: bool,
    paused_at: Option<Instant>,
    topic_check_due: Instant,
}

impl GroupMember {
    pub fn new(brokers: Arc<Brokers>, topic: Topic, group: &str) -> Self {
        Self {
            brokers,
            topic: topic.name(),
            group: group.to_owned(),
            client: None,
            assignment: Assignment::default(),
            next: Offsets::new(),
            reading: false,
            paused_at: None,
            topic_check_due: Instant::now(),
        }
    }

    /// `known` is the number of the last assignment that the caller was given.
    pub fn poll(&mut self, known: u64, paused: bool, wait: Duration) -> StoreResult<MemberEvent> {
        if known == self.assignment.number {
            self.paused_at = paused.then(|| self.paused_at.unwrap_or_else(Instant::now));
            self.check_topic()?;
            let batch = match self.poll_batch(wait) {
                Ok(batch) => batch,
                Err(error) => return self.recover(error),
            };
            if let Some(partitions) =
                self.client.as_ref().and_then(|client| client.base().context().assigned.lock().take())
            {
                self.reassign(partitions);
            }
            if known == self.assignment.number {
                return Ok(if batch.reached.is_empty() { MemberEvent::Nothing } else { MemberEvent::Records(batch) });
            }
        }
        Ok(MemberEvent::Assigned(self.assignment.clone()))
    }

    pub fn start(&mut self, known: u64, offsets: &Offsets) -> StoreResult<()> {
        // Otherwise the next poll returns the new assignment, and the caller starts that.
        if known == self.assignment.number {
            let offset_of = |partition| (partition, offsets.get(&partition).copied().unwrap_or(0));
            self.next = self.assignment.partitions.iter().copied().map(offset_of).collect();
            self.paused_at = None;
            self.set_reading(false).and_then(|()| self.set_reading(true)).map_err(|error| self.failed(error))?;
        }
        Ok(())
    }

    pub fn commit(&mut self, known: &Assignment, checkpoints: &Checkpoints) -> StoreResult<()> {
        if checkpoints.is_empty() {
            return Ok(());
        }
        // If a commit is refused while the client joins again, librdkafka forgets its new member id. The group would
        // then wait a whole session for that member.
        if known.number != self.assignment.number {
            return Err(self.brokers.unavailable("this consumer's partitions have changed"));
        }
        let incarnation = &known.incarnation;
        let Some(client) = self.client.as_ref().filter(|_| !incarnation.is_empty()) else {
            return Err(self.brokers.unavailable("this consumer is not in its group yet"));
        };
        let committed = self.brokers.partition_list(self.topic, &offsets_of(checkpoints)).and_then(|list| {
            for (mut entry, &checkpoint) in list.elements().into_iter().zip(checkpoints.values()) {
                entry.set_metadata(commit_metadata::write(incarnation, checkpoint));
            }
            client.base().commit(&list, CommitMode::Sync)
        });
        committed.map_err(|error| self.failed(error))
    }

    /// Closing the client leaves the group.
    pub fn leave(&mut self) {
        self.client = None;
        if !self.assignment.partitions.is_empty() {
            self.reassign(Vec::new());
        }
    }

    fn reassign(&mut self, partitions: Vec<Partition>) {
        self.assignment.number += 1;
        self.assignment.partitions = partitions;
        (self.next, self.reading) = (Offsets::new(), false);
    }

    /// librdkafka would read on in a recreated topic from the old one's offsets. We join the group afresh instead.
    fn check_topic(&mut self) -> StoreResult<()> {
        if self.client.is_some() && Instant::now() < self.topic_check_due {
            return Ok(());
        }
        let client = self.client.take().map_or_else(|| self.connect(), Ok).map_err(|error| self.failed(error))?;
        let client = self.client.insert(client).base();
        let name = self.brokers.prefixed(self.topic);
        let described = ffi::describe_topic(client.client(), &name, TOPIC_CHECK_TIMEOUT);
        self.topic_check_due = Instant::now() + METADATA_REFRESH;
        match described {
            Ok(described) if self.assignment.incarnation.is_empty() => {
                client.subscribe(&[&name]).map_err(|error| self.failed(error))?;
                self.assignment.incarnation = described.id;
            }
            Ok(described) if described.id != self.assignment.incarnation => self.rejoin(),
            Ok(_) => {}
            Err(error) if is_connection_error(&error) => {}
            Err(error) => return Err(self.failed(error)),
        }
        Ok(())
    }

    fn rejoin(&mut self) {
        self.leave();
        self.assignment.incarnation.clear();
    }

    fn connect(&self) -> KafkaResult<BatchConsumer<RebalanceContext>> {
        let session = self.brokers.session_timeout;
        self.brokers
            .consumer_config(&self.group, FETCH_BYTES)
            // An eager strategy: each rebalance takes every partition away, and names the whole new set.
            .set("partition.assignment.strategy", "range")
            // Only a group reads from a follower, which may lag: a fetch by offset must find what was just acknowledged.
            .set("client.rack", self.brokers.site.as_deref().unwrap_or_default())
            .set("session.timeout.ms", millis(session))
            .set("heartbeat.interval.ms", millis(session / HEARTBEATS_PER_SESSION))
            .set("max.poll.interval.ms", millis(session.max(MAX_POLL_INTERVAL)))
            .set("queued.max.messages.kbytes", PREFETCH_KIB.to_string())
            .set("queued.min.messages", PREFETCH_RECORDS.to_string())
            .set("fetch.queue.backoff.ms", millis(PREFETCH_RETRY))
            .set("fetch.wait.max.ms", millis(FETCH_WAIT))
            .create_with_context(RebalanceContext { brokers: self.brokers.clone(), assigned: Mutex::new(None) })
            .map(|consumer| BatchConsumer::new(consumer, self.brokers.are_foreign))
    }

    fn set_reading(&mut self, reading: bool) -> KafkaResult<()> {
        let reading = reading && !self.next.is_empty();
        if let Some(client) = self.client.as_mut().filter(|_| reading != self.reading) {
            let from = if reading { &self.next } else { &Offsets::new() };
            client.assign(&self.brokers.partition_list(self.topic, from)?)?;
            self.reading = reading;
        }
        Ok(())
    }

    /// Waits for the first record, then takes what else is fetched already.
    fn poll_batch(&mut self, wait: Duration) -> KafkaResult<Batch> {
        let (mut batch, mut budget) = (Batch::default(), BatchBudget::POLL);
        if self.paused_at.is_some_and(|since| since.elapsed() < SHORT_PAUSE) {
            thread::sleep(wait);
            return Ok(batch);
        }
        self.set_reading(self.paused_at.is_none())?;
        let Some(client) = &mut self.client else { return Ok(batch) };
        serve_events(client.base())?;
        if client.base().context().assigned.lock().is_some() {
            return Ok(batch);
        }
        let deadline = Instant::now() + wait;
        while !budget.is_spent() {
            let wait = if batch.reached.is_empty() { deadline - Instant::now().min(deadline) } else { Duration::ZERO };
            let (partition, reached, record) = match client.fetch(wait) {
                None => break,
                Some(Fetched::Record(record)) => (record.position.partition, record.position.offset + 1, Some(record)),
                Some(Fetched::End(partition, offset)) => (partition, offset, None),
                // While we read nothing, an error is left over from partitions that have been taken away.
                Some(Fetched::Failed(error)) if !self.reading || is_transient(&error) => continue,
                Some(Fetched::Failed(error)) if batch.reached.is_empty() => return Err(error),
                // It is returned after the records that came before it.
                Some(failed) => {
                    client.put_back(failed);
                    break;
                }
            };
            if let Some(next) = self.next.get_mut(&partition).filter(|next| self.reading && reached > **next) {
                *next = reached;
                batch.reached.insert(partition, reached);
                batch.records.extend(record.filter(|record| budget.take(record.payload.len())));
            }
        }
        Ok(batch)
    }

    fn recover(&mut self, error: KafkaError) -> StoreResult<MemberEvent> {
        match error {
            KafkaError::MessageConsumption(Code::AutoOffsetReset) => return Ok(MemberEvent::OutOfRange),
            KafkaError::MessageConsumptionFatal(_) => self.rejoin(),
            // librdkafka skips a batch that it cannot read. Stop, so that the next poll starts from `next`.
            _ => self.set_reading(false).map_err(|error| self.failed(error))?,
        }
        Err(self.failed(error))
    }

    fn failed(&self, error: KafkaError) -> StoreError {
        self.brokers.failed(self.topic, error)
    }
}

/// Answers rebalances, and returns the errors that are of no one partition.
fn serve_events(client: &BaseConsumer<RebalanceContext>) -> KafkaResult<()> {
    (0..EVENTS_A_POLL).try_for_each(|_| match client.poll(Duration::ZERO) {
        Some(Err(error)) if !is_transient(&error) => Err(error),
        // It has missed its queue, and reading must start again in order not to skip it.
        Some(Ok(_record)) => Err(KafkaError::MessageConsumption(Code::State)),
        _ => Ok(()),
    })
}

/// A missing topic is transient, since [`GroupMember::check_topic`] reports it from a broker's answer, not a cache.
fn is_transient(error: &KafkaError) -> bool {
    let about_topic = [Code::UnknownTopic, Code::UnknownPartition, Code::UnknownTopicOrPartition];
    is_connection_error(error)
        || code_of(error).is_some_and(|code| code == Code::PollExceeded || about_topic.contains(&code))
}

struct RebalanceContext {
    brokers: Arc<Brokers>,
    /// The partitions that the last rebalance left us, until the member has seen them.
    assigned: Mutex<Option<Vec<Partition>>>,
}

impl ClientContext for RebalanceContext {
    fn error(&self, error: KafkaError, reason: &str) {
        self.brokers.record_error(&error, reason);
    }
}

impl ConsumerContext for RebalanceContext {
    fn rebalance(&self, client: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let (assigned, answered) = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let assigned = partitions.elements().iter().map(|entry| entry.partition()).collect();
            (assigned, client.assign(&TopicPartitionList::new()))
        } else {
            (Vec::new(), client.unassign())
        };
        if let Err(error) = answered {
            self.brokers.record_error(&error, "a rebalance could not be answered");
        }
        *self.assigned.lock() = Some(assigned);
    }
}
