//! One member of a consumer group. Its calls block.
//!
//! The group decides which partitions are ours, but librdkafka is told to read them only once our owner has said
//! where from. We keep each next offset ourselves, so reading can stop and start again at any time and skip nothing.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use spillway_domain::stores::log::{Batch, Checkpoints, Offset, Offsets, Partition, Topic, offsets_of};
use spillway_domain::{StoreError, StoreResult};

use super::brokers::{Brokers, METADATA_REFRESH, code_of, is_about_connection, millis, to_record};
use super::crew::Hand;
use super::{commit_metadata, native};
use crate::record::Allowance;

/// librdkafka stops fetching once it holds this much, or this many records: each costs it some 300 bytes besides.
/// On top comes one response from each broker, of [`FETCH_BYTES`] or a single batch.
const PREFETCH_KIB: usize = 1024;
const PREFETCH_RECORDS: usize = 8192;
const FETCH_BYTES: usize = 512 << 10;
/// How soon it looks again at a full queue. Its default, a second, would starve a queue this small.
const PREFETCH_RETRY: Duration = Duration::from_millis(5);
/// How long a fetch waits for new records, and so how long a restart may wait behind it.
const FETCH_WAIT: Duration = Duration::from_millis(250);

/// Through a pause this short we only leave the client alone, which keeps what it has fetched.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// How long our owner may go without polling before the group gives our partitions away.
const LONGEST_POLL_GAP: Duration = Duration::from_secs(60);
const HEARTBEATS_A_SESSION: u32 = 5;
const TOPIC_CHECK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Assignment {
    /// Grows with every change.
    pub number: u64,
    pub partitions: Vec<Partition>,
    pub incarnation: String,
}

pub enum News {
    Nothing,
    Assigned(Assignment),
    Records(Batch),
    OutOfRange,
}

pub struct Member {
    brokers: Arc<Brokers>,
    topic: Topic,
    group: String,
    client: Option<BaseConsumer<Rebalancing>>,
    assignment: Assignment,
    /// Empty until our owner starts this assignment.
    next: Offsets,
    /// Whether the client is reading on from `next`.
    reading: bool,
    paused_at: Option<Instant>,
    topic_check_due: Instant,
    /// An error that came after some records, and is told after them.
    deferred: Option<KafkaError>,
}

impl Hand for Member {}

impl Member {
    pub fn new(brokers: Arc<Brokers>, topic: Topic, group: &str) -> Self {
        Self {
            brokers,
            topic,
            group: group.to_owned(),
            client: None,
            assignment: Assignment::default(),
            next: Offsets::new(),
            reading: false,
            paused_at: None,
            topic_check_due: Instant::now(),
            deferred: None,
        }
    }

    /// `known` is the number of the last assignment that our owner heard of.
    pub fn poll(&mut self, known: u64, paused: bool, wait: Duration) -> StoreResult<News> {
        if known == self.assignment.number {
            self.paused_at = paused.then(|| self.paused_at.unwrap_or_else(Instant::now));
            self.check_topic()?;
            let batch = match self.deferred.take().map_or_else(|| self.gather(wait), Err) {
                Ok(batch) => batch,
                Err(error) => return self.recover(error),
            };
            if let Some(partitions) = self.client.as_ref().and_then(|client| client.context().granted.lock().take()) {
                self.reassign(partitions);
            }
            if known == self.assignment.number {
                return Ok(if batch.reached.is_empty() { News::Nothing } else { News::Records(batch) });
            }
        }
        Ok(News::Assigned(self.assignment.clone()))
    }

    pub fn start(&mut self, known: u64, offsets: &Offsets) -> StoreResult<()> {
        // Otherwise the next poll tells of the new assignment, and our owner starts that.
        if known == self.assignment.number {
            let offset_of = |partition| (partition, offsets.get(&partition).copied().unwrap_or(0));
            self.next = self.assignment.partitions.iter().copied().map(offset_of).collect();
            (self.deferred, self.paused_at) = (None, None);
            self.set_reading(false).and_then(|()| self.set_reading(true)).map_err(|error| self.failed(error))?;
        }
        Ok(())
    }

    pub fn commit(&mut self, incarnation: &str, checkpoints: &Checkpoints) -> StoreResult<()> {
        if checkpoints.is_empty() {
            return Ok(());
        }
        let Some(client) = self.client.as_ref().filter(|_| !incarnation.is_empty()) else {
            return Err(self.brokers.unavailable("this consumer is not in its group yet"));
        };
        let committed = self.brokers.partition_list(self.topic, &offsets_of(checkpoints)).and_then(|list| {
            for (mut entry, &checkpoint) in list.elements().into_iter().zip(checkpoints.values()) {
                entry.set_metadata(commit_metadata::write(incarnation, checkpoint));
            }
            client.commit(&list, CommitMode::Sync)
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
        (self.next, self.reading, self.deferred) = (Offsets::new(), false, None);
    }

    /// librdkafka would read on in a recreated topic from the old one's offsets. We join the group afresh instead.
    fn check_topic(&mut self) -> StoreResult<()> {
        if self.client.is_some() && Instant::now() < self.topic_check_due {
            return Ok(());
        }
        let client = self.client.take().map_or_else(|| self.connect(), Ok).map_err(|error| self.failed(error))?;
        let client = self.client.insert(client);
        let name = self.brokers.topic(self.topic);
        let described = native::describe_topic(client.client(), &name, TOPIC_CHECK_TIMEOUT);
        self.topic_check_due = Instant::now() + METADATA_REFRESH;
        match described {
            Ok(described) if self.assignment.incarnation.is_empty() => {
                client.subscribe(&[&name]).map_err(|error| self.failed(error))?;
                self.assignment.incarnation = described.id;
            }
            Ok(described) if described.id != self.assignment.incarnation => self.start_over(),
            Ok(_) => {}
            Err(error) if is_about_connection(&error) => {}
            Err(error) => return Err(self.failed(error)),
        }
        Ok(())
    }

    fn start_over(&mut self) {
        self.leave();
        self.assignment.incarnation.clear();
    }

    fn connect(&self) -> KafkaResult<BaseConsumer<Rebalancing>> {
        let session = self.brokers.session_timeout();
        self.brokers
            .consumer_config(&self.group, FETCH_BYTES)
            // An eager strategy: each rebalance takes every partition away, and names the whole new set.
            .set("partition.assignment.strategy", "range")
            .set("session.timeout.ms", millis(session))
            .set("heartbeat.interval.ms", millis(session / HEARTBEATS_A_SESSION))
            .set("max.poll.interval.ms", millis(session.max(LONGEST_POLL_GAP)))
            .set("queued.max.messages.kbytes", PREFETCH_KIB.to_string())
            .set("queued.min.messages", PREFETCH_RECORDS.to_string())
            .set("fetch.queue.backoff.ms", millis(PREFETCH_RETRY))
            .set("fetch.wait.max.ms", millis(FETCH_WAIT))
            .create_with_context(Rebalancing { brokers: self.brokers.clone(), granted: Mutex::new(None) })
    }

    fn set_reading(&mut self, reading: bool) -> KafkaResult<()> {
        let reading = reading && !self.next.is_empty();
        if let Some(client) = self.client.as_ref().filter(|_| reading != self.reading) {
            let from = if reading { &self.next } else { &Offsets::new() };
            client.assign(&self.brokers.partition_list(self.topic, from)?)?;
            self.reading = reading;
        }
        Ok(())
    }

    /// Waits for the first record, then takes what else is at hand.
    fn gather(&mut self, wait: Duration) -> KafkaResult<Batch> {
        let (mut batch, mut allowance) = (Batch::default(), Allowance::POLL);
        if self.paused_at.is_some_and(|since| since.elapsed() < SHORT_PAUSE) {
            thread::sleep(wait);
            return Ok(batch);
        }
        self.set_reading(self.paused_at.is_none())?;
        let Some(client) = &self.client else { return Ok(batch) };
        let deadline = Instant::now() + wait;
        while !allowance.is_spent() && self.deferred.is_none() {
            let wait = if batch.reached.is_empty() { deadline - Instant::now().min(deadline) } else { Duration::ZERO };
            let (partition, reached, record) = match client.poll(wait) {
                None => break,
                Some(Ok(message)) => {
                    let record = to_record(&message);
                    (record.position.partition, record.position.offset + 1, Some(record))
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => (partition, position_in(client, partition), None),
                Some(Err(error)) => {
                    self.deferred = Some(error).filter(|error| !mends_itself(error));
                    continue;
                }
            };
            if let Some(next) = self.next.get_mut(&partition).filter(|next| self.reading && reached > **next) {
                *next = reached;
                batch.reached.insert(partition, reached);
                batch.records.extend(record.filter(|record| allowance.take(record.payload.len())));
            }
        }
        self.deferred.take_if(|_| batch.reached.is_empty()).map_or(Ok(batch), Err)
    }

    fn recover(&mut self, error: KafkaError) -> StoreResult<News> {
        match error {
            KafkaError::MessageConsumption(Code::AutoOffsetReset) => return Ok(News::OutOfRange),
            KafkaError::MessageConsumptionFatal(_) => self.start_over(),
            // librdkafka passes over a batch that it cannot read. Stop, so that the next poll starts from `next`.
            _ => self.set_reading(false).map_err(|error| self.failed(error))?,
        }
        Err(self.failed(error))
    }

    fn failed(&self, error: KafkaError) -> StoreError {
        self.brokers.failed(self.topic, error)
    }
}

/// Where the client stands, which is past any transaction markers that it has swallowed; 0 if it cannot say.
fn position_in(client: &BaseConsumer<Rebalancing>, partition: Partition) -> Offset {
    let positions = client.position().unwrap_or_default();
    let position = positions.elements().iter().find(|entry| entry.partition() == partition).map(|entry| entry.offset());
    if let Some(rdkafka::Offset::Offset(offset)) = position { offset } else { 0 }
}

/// A missing topic counts, since [`Member::check_topic`] reports it from a broker's word and not from a cache.
fn mends_itself(error: &KafkaError) -> bool {
    let about_topic = [Code::UnknownTopic, Code::UnknownPartition, Code::UnknownTopicOrPartition];
    is_about_connection(error)
        || code_of(error).is_some_and(|code| code == Code::PollExceeded || about_topic.contains(&code))
}

struct Rebalancing {
    brokers: Arc<Brokers>,
    /// The partitions that the last rebalance left us, until the member has seen them.
    granted: Mutex<Option<Vec<Partition>>>,
}

impl ClientContext for Rebalancing {
    fn error(&self, error: KafkaError, reason: &str) {
        self.brokers.note(&error, reason);
    }
}

impl ConsumerContext for Rebalancing {
    fn rebalance(&self, client: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let (granted, answered) = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let granted = partitions.elements().iter().map(|entry| entry.partition()).collect();
            (granted, client.assign(&TopicPartitionList::new()))
        } else {
            (Vec::new(), client.unassign())
        };
        if let Err(error) = answered {
            self.brokers.note(&error, "a rebalance could not be answered");
        }
        *self.granted.lock() = Some(granted);
    }
}
