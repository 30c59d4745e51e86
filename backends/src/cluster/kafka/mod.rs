//! The log in Kafka.

mod brokers;
mod commit_metadata;
mod configs;
mod consumer;
mod crew;
mod member;
mod native;
mod producer;
mod reader;
mod stamp;
mod topics;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::StoreResult;
use spillway_domain::install::Install;
use spillway_domain::paste::PasteId;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::settings::{self, Settings};
use spillway_domain::stores::log::{
    AppendError, Checkpoints, Consumer, Log, Offset, Offsets, Partition, Position, Record, SerialMark, Topic,
    TopicState,
};

use self::brokers::Brokers;
use self::consumer::KafkaConsumer;
use self::crew::Crew;
use self::producer::Appender;
use self::reader::{Prefetch, Reader};
use self::stamp::StampedTopics;
use super::is_missing;

/// Fetches by position at once. They have threads of their own, so that a crowd of them holds up no lake commit.
const FETCHERS: usize = 4;
const INSPECTORS: usize = 2;
/// For readiness and leases of keys, which must not wait behind questions about a partition that has no leader.
const PROBERS: usize = 2;
const SCANNERS: usize = 2;
const CREATE_ATTEMPTS: usize = 12;

/// Our clients of the brokers.
pub struct Cluster {
    brokers: Arc<Brokers>,
    appender: Appender,
    fetchers: Crew<Reader>,
    inspectors: Crew<Reader>,
    probers: Crew<Reader>,
    scanners: Crew<Reader>,
}

impl Cluster {
    /// Connects to nothing: each client is made when it is first needed.
    pub fn new(settings: &settings::Kafka) -> StoreResult<Self> {
        let brokers = Arc::new(Brokers::new(settings)?);
        let readers =
            |count, prefetch| Crew::start(&brokers, (0..count).map(|_| Reader::new(brokers.clone(), prefetch)));
        Ok(Self {
            appender: Appender::new(brokers.clone()),
            fetchers: readers(FETCHERS, Prefetch::ONE_RECORD)?,
            inspectors: readers(INSPECTORS, Prefetch::ONE_RECORD)?,
            probers: readers(PROBERS, Prefetch::ONE_RECORD)?,
            scanners: readers(SCANNERS, Prefetch::RANGE)?,
            brokers,
        })
    }

    async fn check_appendable(&self, topic: &'static str) -> StoreResult<()> {
        let leaders = self.probers.call(move |reader| reader.leaders(topic)).await?;
        let led: Vec<Partition> =
            leaders.iter().filter(|(_, has_one)| **has_one).map(|(&partition, _)| partition).collect();
        if led.is_empty() {
            return Err(self
                .brokers
                .unavailable(format!("no partition of {} has a leader", self.brokers.topic(topic))));
        }
        self.appender.keep_to(topic, (led.len() < leaders.len()).then_some(led));
        Ok(())
    }

    /// Each step of `work` is bounded, but together they may take longer than one call.
    async fn administer(&self, work: impl FnOnce(&mut Reader) -> StoreResult<()> + Send + 'static) -> StoreResult<()> {
        self.inspectors.submit(work)?.await.map_err(|_| self.brokers.stopped())?
    }
}

pub struct KafkaLog(Arc<StampedTopics>);

impl KafkaLog {
    pub fn new(cluster: Cluster, install: &Install) -> Self {
        Self(Arc::new(StampedTopics::new(cluster, install)))
    }

    /// One broker may know of a new topic a moment before another, which then calls it missing.
    pub async fn create_topics(&self, settings: &Settings, is_new_install: bool) -> StoreResult<()> {
        let mut backoff = Backoff::for_outages();
        for _ in 1..CREATE_ATTEMPTS {
            match self.try_create_topics(settings, is_new_install).await {
                Err(error) if is_missing(&error) => backoff.wait().await,
                outcome => return outcome,
            }
        }
        self.try_create_topics(settings, is_new_install).await
    }

    /// The stamp goes first, so that no topic of another install is reconfigured.
    async fn try_create_topics(&self, settings: &Settings, is_new_install: bool) -> StoreResult<()> {
        let (kafka, settings) = (settings.kafka.clone(), settings.clone());
        self.0.unchecked().administer(move |reader| topics::create_stamp_topic(reader, &kafka)).await?;
        self.0.claim(is_new_install).await?;
        self.0.checked().await?.administer(move |reader| topics::create(reader, &settings)).await
    }
}

#[async_trait]
impl Log for KafkaLog {
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position> {
        self.0.checked().await?.appender.append(topic.name(), payload).await
    }

    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        match self.0.checked().await {
            Ok(cluster) => cluster.appender.append_all(topic.name(), payloads).await,
            Err(error) => Err(AppendError { payloads, in_doubt: false, error }),
        }
    }

    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>> {
        self.0.checked().await?.fetchers.call(move |reader| reader.fetch(topic.name(), position)).await
    }

    async fn read(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> StoreResult<Option<Vec<Record>>> {
        self.0.checked().await?.scanners.call(move |reader| reader.read(topic.name(), partition, range)).await
    }

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState> {
        self.0.checked().await?.inspectors.call(move |reader| reader.describe(topic.name())).await
    }

    async fn check_appendable(&self, topic: Topic) -> StoreResult<()> {
        self.0.checked().await?.check_appendable(topic.name()).await
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> StoreResult<Box<dyn Consumer>> {
        Ok(Box::new(KafkaConsumer::join(self.0.unchecked().brokers.clone(), self.0.clone(), topic, group)?))
    }

    async fn committed(&self, topic: Topic, group: &str) -> StoreResult<Checkpoints> {
        let group = group.to_owned();
        self.0.checked().await?.inspectors.call(move |reader| reader.committed(topic.name(), &group)).await
    }

    async fn trim(&self, topic: Topic, below: &Offsets) -> StoreResult<()> {
        let below = below.clone();
        self.0.checked().await?.inspectors.call(move |reader| topics::trim(reader, topic, &below)).await
    }

    async fn own_retention(&self, topic: Topic) -> StoreResult<Option<Duration>> {
        self.0.checked().await?.inspectors.call(move |reader| topics::retention(reader, topic)).await
    }

    async fn serial_mark(&self) -> StoreResult<Option<SerialMark>> {
        self.0.serial_mark().await
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.0.set_serial_mark(serial).await
    }

    /// Kafka deletes a segment by itself, once all of it is trimmed.
    async fn reclaim(&self) -> StoreResult<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;

    use super::*;

    /// A single broker leads every partition, so this takes librdkafka's mock of a cluster.
    #[tokio::test]
    async fn a_topic_takes_records_until_its_last_partition_loses_its_leader() {
        let brokers = MockCluster::new(1).unwrap();
        brokers.create_topic("pastes", 4, 1).unwrap();
        let settings = settings::Kafka { brokers: vec![brokers.bootstrap_servers()], ..Default::default() };
        let cluster = Cluster::new(&settings).unwrap();

        (0..3).for_each(|partition| brokers.partition_leader("pastes", partition, None).unwrap());
        cluster.check_appendable("pastes").await.unwrap();
        for _ in 0..20 {
            assert_eq!(cluster.appender.append("pastes", "text".into()).await.unwrap().partition, 3);
        }

        brokers.partition_leader("pastes", 3, None).unwrap();
        let outage = cluster.check_appendable("pastes").await.unwrap_err().to_string();
        assert!(outage.contains("no partition of pastes has a leader"), "{outage}");
    }
}
