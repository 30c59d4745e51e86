//! A client in no group, which asks about topics and fetches single records. Its calls block.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use spillway_domain::StoreResult;
use spillway_domain::backoff::Backoff;
use spillway_domain::log::{Checkpoints, Offset, Partition, Position, Record, TopicState};

use super::brokers::{Brokers, Noting, code_of, is_about_connection, millis, to_record};
use super::crew::Hand;
use super::{commit_metadata, native};

/// For a question and its retries.
const PATIENCE: Duration = Duration::from_secs(5);
/// The broker sends the first batch whole, whatever this says, and that holds the record.
const FETCH_BYTES: usize = 16 << 10;
/// A fetch waits behind whatever the client asked for after the last one, so none of its waits may be long.
const FETCH_WAIT: Duration = Duration::from_millis(2);
/// librdkafka reads nothing without a group's name, but this group is never joined.
const UNJOINED_GROUP: &str = "fetch";

type Client = BaseConsumer<Noting>;

pub struct Reader {
    pub brokers: Arc<Brokers>,
    client: Option<Client>,
}

impl Hand for Reader {
    fn idle(&mut self) {
        self.drain_events();
    }
}

impl Reader {
    pub fn new(brokers: Arc<Brokers>) -> Self {
        Self { brokers, client: None }
    }

    pub fn describe(&mut self, topic: &str) -> StoreResult<TopicState> {
        let name = self.brokers.topic(topic);
        self.ask(topic, |client, deadline| {
            let described = native::describe_topic(client.client(), &name, remaining(deadline))?;
            let list = |edge| offsets_at(client, &name, described.partitions, edge, deadline);
            // In this order: both only grow, so no start can lie past its end.
            let (starts, ends) = (list(rdkafka::Offset::Beginning)?, list(rdkafka::Offset::End)?);
            let held =
                starts.into_iter().zip(ends.into_values()).map(|((partition, start), end)| (partition, start..end));
            Ok(TopicState { incarnation: described.id, held: held.collect() })
        })
    }

    pub fn committed(&mut self, topic: &str, group: &str) -> StoreResult<Checkpoints> {
        let (name, group) = (self.brokers.topic(topic), self.brokers.group(group));
        self.ask(topic, |client, deadline| {
            let described = native::describe_topic(client.client(), &name, remaining(deadline))?;
            let mut partitions = TopicPartitionList::new();
            partitions.add_partition_range(&name, 0, described.partitions - 1);
            let found = native::committed(client.client(), &group, &partitions, remaining(deadline))?;
            let of_this_incarnation = |it: native::Committed| {
                Some((it.partition, commit_metadata::parse(&described.id, it.offset, &it.metadata)?))
            };
            Ok(found.into_iter().filter_map(of_this_incarnation).collect())
        })
    }

    pub fn fetch(&mut self, topic: &str, position: Position) -> StoreResult<Option<Record>> {
        if position.partition < 0 || position.offset < 0 {
            return Ok(None);
        }
        let wanted = self.brokers.partition_list(topic, &[(position.partition, position.offset)].into());
        let fetched = wanted.and_then(|wanted| fetch_first(self.client()?, &wanted));
        let error = match fetched {
            Ok(record) => return Ok(record.filter(|record| record.position == position)),
            Err(error) => error,
        };
        if is_about_connection(&error) {
            return Err(self.brokers.unavailable(error));
        }
        // What the client knows of the topic may be stale, so a broker has the last word.
        match self.describe(topic)?.held.get(&position.partition) {
            Some(held) if held.contains(&position.offset) => Err(self.brokers.unavailable(error)),
            _ => Ok(None),
        }
    }

    /// Whether the topic exists, which also shows that a broker answers.
    pub fn exists(&mut self, topic: &str) -> StoreResult<bool> {
        let name = self.brokers.topic(topic);
        self.ask(topic, |client, deadline| match native::describe_topic(client.client(), &name, remaining(deadline)) {
            Err(error) if is_missing_topic(&error) => Ok(false),
            described => described.map(|_| true),
        })
    }

    pub fn count_brokers(&mut self, topic: &str) -> StoreResult<usize> {
        self.ask(topic, |client, deadline| Ok(client.fetch_metadata(None, remaining(deadline))?.brokers().len()))
    }

    /// Asks again while leaders or coordinators are changing.
    fn ask<T>(&mut self, topic: &str, question: impl Fn(&Client, Instant) -> KafkaResult<T>) -> StoreResult<T> {
        let (deadline, mut backoff) = (Instant::now() + PATIENCE, Backoff::for_races());
        loop {
            let answer = self.client().and_then(|client| question(client, deadline));
            self.drain_events();
            let delay = backoff.next_delay();
            match answer {
                Ok(answer) => return Ok(answer),
                Err(error) if is_missing_topic(&error) => return Err(self.brokers.failed(topic, error)),
                Err(error) if remaining(deadline) <= delay => return Err(self.brokers.unavailable(error)),
                Err(_) => thread::sleep(delay),
            }
        }
    }

    fn client(&mut self) -> KafkaResult<&Client> {
        let client = match self.client.take() {
            Some(client) => client,
            None => self
                .brokers
                .consumer_config(UNJOINED_GROUP, FETCH_BYTES)
                .set("queued.min.messages", "1")
                .set("fetch.wait.max.ms", millis(FETCH_WAIT))
                .set("fetch.queue.backoff.ms", millis(FETCH_WAIT))
                .set("fetch.error.backoff.ms", millis(10 * FETCH_WAIT))
                .create_with_context(Noting(self.brokers.clone()))?,
        };
        Ok(self.client.insert(client))
    }

    /// Errors queue up in the client until it is polled, which hands them to [`Brokers::note`].
    fn drain_events(&self) {
        while self.client.as_ref().is_some_and(|client| client.poll(Duration::ZERO).is_some()) {}
    }
}

/// The first record from an offset on, if there is one.
fn fetch_first(client: &Client, wanted: &TopicPartitionList) -> KafkaResult<Option<Record>> {
    let deadline = Instant::now() + PATIENCE;
    client.assign(wanted)?;
    let fetched = loop {
        match client.poll(remaining(deadline)) {
            Some(Ok(message)) => break Ok(Some(to_record(&message))),
            Some(Err(KafkaError::PartitionEOF(_) | KafkaError::MessageConsumption(Code::AutoOffsetReset))) => {
                break Ok(None);
            }
            Some(Err(error)) if !is_about_connection(&error) => break Err(error),
            _ if Instant::now() >= deadline => break Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
            _ => {}
        }
    };
    client.unassign().and(fetched)
}

fn offsets_at(
    client: &Client,
    topic: &str,
    partitions: Partition,
    edge: rdkafka::Offset,
    deadline: Instant,
) -> KafkaResult<BTreeMap<Partition, Offset>> {
    let mut query = TopicPartitionList::new();
    query.add_partition_range(topic, 0, partitions - 1);
    query.set_all_offsets(edge)?;
    let offsets = client.offsets_for_times(query, remaining(deadline)).and_then(|found| {
        let offset_of = |entry: &rdkafka::topic_partition_list::TopicPartitionListElem| match entry.offset() {
            rdkafka::Offset::Offset(offset) => entry.error().map(|()| (entry.partition(), offset)),
            _ => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
        };
        found.elements().iter().map(offset_of).collect::<KafkaResult<_>>()
    });
    // The leaders came from the client's cache. Refresh it for the next try.
    offsets.or_else(|error| client.fetch_metadata(Some(topic), remaining(deadline)).and(Err(error)))
}

/// By a broker's own word: other calls may say the same from a stale cache.
fn is_missing_topic(error: &KafkaError) -> bool {
    matches!(error, KafkaError::AdminOp(_)) && code_of(error) == Some(Code::UnknownTopicOrPartition)
}

fn remaining(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
