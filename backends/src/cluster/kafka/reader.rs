//! A client in no group, which asks about topics and fetches records by their offsets. Its calls block.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use spillway_domain::StoreResult;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::log::{Offset, Partition, Position, Record, TopicState};

use super::brokers::{Brokers, ErrorContext, code_of, is_connection_error, is_unauthorized, millis};
use super::ffi;
use super::leader_watch::{RenewedClient, address};
use super::racks::Leader;
use super::range_fetch::read_from;

/// The timeout for a request, including its retries.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// A fetch queues behind the prefetch that followed the last fetch, so the broker must not hold any request for long.
const FETCH_WAIT: Duration = Duration::from_millis(2);
/// librdkafka reads nothing without a group's name, but this group is never joined.
const UNJOINED_GROUP: &str = "fetch";

type FetchConsumer = BaseConsumer<ErrorContext>;

/// What a client asks for at once, and holds at most before it stops asking.
#[derive(Clone, Copy)]
pub struct Prefetch {
    bytes: usize,
    records: usize,
}

impl Prefetch {
    /// The broker sends the first batch whole, whatever this says, and that holds the record.
    pub const ONE_RECORD: Self = Self { bytes: 16 << 10, records: 1 };
    pub const RANGE: Self = Self { bytes: 1 << 20, records: 8192 };
}

pub struct Reader {
    pub brokers: Arc<Brokers>,
    prefetch: Prefetch,
    client: RenewedClient<FetchConsumer>,
    /// Whether each broker that has led a partition is in this process's site.
    is_near: BTreeMap<i32, bool>,
}

impl Reader {
    pub fn new(brokers: Arc<Brokers>, prefetch: Prefetch) -> Self {
        Self { brokers, prefetch, client: RenewedClient::default(), is_near: BTreeMap::new() }
    }

    pub fn describe(&mut self, topic: &str) -> StoreResult<TopicState> {
        let name = self.brokers.prefixed(topic);
        self.retry(topic, |client, deadline| {
            let described = describe_topic(client, &name, deadline)?;
            let list = |edge| offsets_at(client, &name, described.partitions, edge, deadline);
            // The starts are read first: both offsets only grow, so no start can then lie past its end.
            let (starts, ends) = (list(rdkafka::Offset::Beginning)?, list(rdkafka::Offset::End)?);
            let held =
                starts.into_iter().zip(ends.into_values()).map(|((partition, start), end)| (partition, start..end));
            Ok(TopicState { incarnation: described.id, held: held.collect() })
        })
    }

    pub fn describe_agreed(&mut self, topic: &str) -> StoreResult<TopicState> {
        self.confirm_leaders(topic)?;
        self.describe(topic)
    }

    /// Asks each broker that is up and has a copy of some partition.
    fn confirm_leaders(&mut self, topic: &str) -> StoreResult<()> {
        let name = self.brokers.prefixed(topic);
        self.retry(topic, |client, deadline| {
            let metadata = client.fetch_metadata(Some(&name), remaining(deadline))?;
            let partitions = || metadata.topics().iter().flat_map(|topic| topic.partitions());
            let has_a_copy = |id: &i32| partitions().any(|partition| partition.replicas().contains(id));
            let ask = |id| Ok(ffi::describe_topic_at(client.client(), Some(id), &name, remaining(deadline))?.leaders);
            let views = metadata.brokers().iter().map(|broker| broker.id()).filter(has_a_copy).map(ask);
            let is_agreed = views.collect::<KafkaResult<BTreeSet<_>>>()?.len() <= 1;
            is_agreed.then_some(()).ok_or(KafkaError::MetadataFetch(Code::LeaderNotAvailable))
        })
    }

    /// Unlike [`Self::describe`], this asks for no offsets, and so waits for no leader.
    pub fn describe_topic(&mut self, topic: &str) -> StoreResult<ffi::TopicDescription> {
        let name = self.brokers.prefixed(topic);
        self.retry(topic, |client, deadline| describe_topic(client, &name, deadline))
    }

    pub fn fetch(&mut self, topic: &str, Position { partition, offset }: Position) -> StoreResult<Option<Record>> {
        Ok(self.read(topic, partition, offset..offset.saturating_add(1))?.and_then(|mut records| records.pop()))
    }

    pub fn read(
        &mut self,
        topic: &str,
        partition: Partition,
        range: Range<Offset>,
    ) -> StoreResult<Option<Vec<Record>>> {
        if partition < 0 || range.start < 0 {
            return Ok(None);
        }
        let start = self.brokers.partition_list(topic, &[(partition, range.start)].into());
        let error = match start.and_then(|start| read_from(self.client()?, &start, &range, REQUEST_TIMEOUT)) {
            Ok(records) => return Ok(records),
            Err(error) => error,
        };
        if is_connection_error(&error) {
            return Err(self.brokers.unavailable(error));
        }
        // What the client knows of the topic may be stale, so a broker decides.
        match self.describe(topic)?.held.get(&partition) {
            Some(held) if held.contains(&range.start) => Err(self.brokers.unavailable(error)),
            _ => Ok(None),
        }
    }

    /// Whether the topic exists, which also shows that a broker answers.
    pub fn exists(&mut self, topic: &str) -> StoreResult<bool> {
        let name = self.brokers.prefixed(topic);
        self.retry(topic, |client, deadline| match describe_topic(client, &name, deadline) {
            Err(error) if is_missing_topic(&error) => Ok(false),
            described => described.map(|_| true),
        })
    }

    /// Where each partition's leader is. Unlike [`Self::describe`], this waits for no leader.
    pub fn leaders(&mut self, topic: &str) -> StoreResult<Vec<(Partition, Leader)>> {
        let name = self.brokers.prefixed(topic);
        let leaders: Vec<(Partition, i32)> = self.retry(topic, |client, deadline| {
            let metadata = client.fetch_metadata(Some(&name), remaining(deadline))?;
            let topic = metadata.topics().first().ok_or(KafkaError::MetadataFetch(Code::UnknownTopic))?;
            // `AdminOp` marks the error as a broker's own answer, for `is_missing_topic`.
            topic.error().map_or(Ok(()), |code| Err(KafkaError::AdminOp(code.into())))?;
            let address_of =
                |id| metadata.brokers().iter().find(|it| it.id() == id).map(|it| address(it.host(), it.port()));
            client
                .context()
                .0
                .leaders
                .note(&name, &topic.partitions().iter().map(|it| address_of(it.leader())).collect());
            Ok(topic.partitions().iter().map(|partition| (partition.id(), partition.leader())).collect())
        })?;
        let is_new = |id: i32| id >= 0 && !self.is_near.contains_key(&id);
        if self.brokers.site.is_some() && leaders.iter().any(|&(_, id)| is_new(id)) {
            let replicas = self.describe_topic(topic)?.replicas.into_iter().flatten();
            let leading = replicas.filter(|broker| leaders.iter().any(|&(_, id)| id == broker.id));
            self.is_near.extend(leading.map(|broker| (broker.id, broker.rack == self.brokers.site)));
        }
        let locate = |id| match self.is_near.get(&id) {
            _ if id < 0 => Leader::None,
            Some(true) => Leader::Near,
            _ => Leader::Far,
        };
        Ok(leaders.into_iter().map(|(partition, id)| (partition, locate(id))).collect())
    }

    pub fn count_brokers(&mut self, topic: &str) -> StoreResult<usize> {
        self.retry(topic, |client, deadline| Ok(client.fetch_metadata(None, remaining(deadline))?.brokers().len()))
    }

    /// Retries a request while leaders or coordinators are changing.
    fn retry<T>(&mut self, topic: &str, request: impl Fn(&FetchConsumer, Instant) -> KafkaResult<T>) -> StoreResult<T> {
        let (deadline, mut backoff) = (Instant::now() + REQUEST_TIMEOUT, Backoff::for_races());
        loop {
            let answer = self.client().and_then(|client| request(client, deadline));
            self.drain_events();
            let delay = backoff.next_delay();
            match answer {
                Ok(answer) => {
                    self.brokers.clear_refusal();
                    return Ok(answer);
                }
                Err(error) if is_missing_topic(&error) || is_unauthorized(&error) => {
                    return Err(self.brokers.failed(topic, error));
                }
                Err(error) if remaining(deadline) <= delay => return Err(self.brokers.unavailable(error)),
                Err(_) => thread::sleep(delay),
            }
        }
    }

    fn client(&mut self) -> KafkaResult<&FetchConsumer> {
        self.client.get_or_make(&self.brokers.leaders, || {
            self.brokers
                .consumer_config(UNJOINED_GROUP, self.prefetch.bytes)
                .set("queued.min.messages", self.prefetch.records.to_string())
                .set("queued.max.messages.kbytes", (self.prefetch.bytes >> 10).to_string())
                .set("fetch.wait.max.ms", millis(FETCH_WAIT))
                .set("fetch.queue.backoff.ms", millis(FETCH_WAIT))
                .set("fetch.error.backoff.ms", millis(10 * FETCH_WAIT))
                .create_with_context(ErrorContext(self.brokers.clone()))
        })
    }

    /// Errors queue up in the client until it is polled, which hands them to [`Brokers::record_error`].
    pub fn drain_events(&mut self) {
        while self.client.get().is_some_and(|client| client.poll(Duration::ZERO).is_some()) {}
    }
}

fn describe_topic(client: &FetchConsumer, name: &str, deadline: Instant) -> KafkaResult<ffi::TopicDescription> {
    let described = ffi::describe_topic(client.client(), name, remaining(deadline))?;
    client.context().0.leaders.note(name, &described.leaders);
    Ok(described)
}

fn offsets_at(
    client: &FetchConsumer,
    topic: &str,
    partitions: Partition,
    edge: rdkafka::Offset,
    deadline: Instant,
) -> KafkaResult<BTreeMap<Partition, Offset>> {
    let mut query = TopicPartitionList::new();
    query.add_partition_range(topic, 0, partitions - 1);
    query.set_all_offsets(edge)?;
    let offsets = client.offsets_for_times(query, remaining(deadline)).and_then(|found| {
        let offset_of = |entry: &TopicPartitionListElem| match entry.offset() {
            rdkafka::Offset::Offset(offset) => entry.error().map(|()| (entry.partition(), offset)),
            _ => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
        };
        found.elements().iter().map(offset_of).collect::<KafkaResult<_>>()
    });
    // The leaders came from the client's cache. Refresh it for the next try.
    offsets.or_else(|error| client.fetch_metadata(Some(topic), remaining(deadline)).and(Err(error)))
}

/// Whether a broker itself says that the topic is missing. Other calls may say so from a stale cache.
fn is_missing_topic(error: &KafkaError) -> bool {
    matches!(error, KafkaError::AdminOp(_)) && code_of(error) == Some(Code::UnknownTopicOrPartition)
}

fn remaining(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use spillway_domain::settings;

    use super::super::producer::Appender;
    use super::*;

    fn starting_from(broker: usize, servers: &str) -> Arc<Brokers> {
        let brokers = vec![servers.split(',').nth(broker - 1).unwrap().into()];
        Arc::new(Brokers::new(&settings::Kafka { brokers, ..Default::default() }, None).unwrap())
    }

    #[tokio::test]
    async fn an_idle_reader_asks_no_silent_broker_once_another_has_seen_the_new_leader() {
        let cluster = MockCluster::new(2).unwrap();
        cluster.create_topic("pastes", 1, 2).unwrap();
        cluster.partition_leader("pastes", 0, Some(1)).unwrap();
        let brokers = starting_from(1, &cluster.bootstrap_servers());
        let position = Appender::new(brokers.clone()).append("pastes", "text".into()).await.unwrap();
        let [mut idle, mut probe] = [(); 2].map(|()| Reader::new(brokers.clone(), Prefetch::ONE_RECORD));
        probe.leaders("pastes").unwrap();
        idle.fetch("pastes", position).unwrap().unwrap();

        cluster.partition_leader("pastes", 0, Some(2)).unwrap();
        probe.leaders("pastes").unwrap();
        cluster.broker_round_trip_time(1, 10 * REQUEST_TIMEOUT).unwrap();
        assert_eq!(idle.fetch("pastes", position).unwrap().unwrap().payload, "text");
    }

    #[test]
    fn leaders_are_confirmed_only_if_every_replica_answers() {
        let cluster = MockCluster::new(2).unwrap();
        cluster.create_topic("pastes", 1, 2).unwrap();
        cluster.partition_leader("pastes", 0, Some(2)).unwrap();
        let mut reader = Reader::new(starting_from(2, &cluster.bootstrap_servers()), Prefetch::ONE_RECORD);
        reader.confirm_leaders("pastes").unwrap();

        cluster.broker_round_trip_time(1, 10 * REQUEST_TIMEOUT).unwrap();
        reader.confirm_leaders("pastes").unwrap_err();
    }
}
