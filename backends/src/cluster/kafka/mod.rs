//! The log in Kafka.

mod brokers;
mod consumer;
mod crew;
mod member;
mod native;
mod producer;
mod reader;
mod topics;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use spillway_domain::StoreResult;
use spillway_domain::log::{Consumer, Log, Offsets, Position, Record, Topic, TopicState, Unappended};
use spillway_domain::settings::{self, Settings};

use self::brokers::Brokers;
use self::consumer::KafkaConsumer;
use self::crew::Crew;
use self::producer::Appender;
use self::reader::Reader;

/// Fetches by position at once. They have threads of their own, so that a crowd of them holds up no lake commit.
const FETCHERS: usize = 4;
const INSPECTORS: usize = 2;

pub struct KafkaLog {
    brokers: Arc<Brokers>,
    appender: Appender,
    fetchers: Crew<Reader>,
    inspectors: Crew<Reader>,
}

impl KafkaLog {
    /// Connects to nothing: each client is made when it is first needed.
    pub fn new(settings: &settings::Kafka) -> StoreResult<Self> {
        let brokers = Arc::new(Brokers::new(settings)?);
        let readers = |count| Crew::start(&brokers, (0..count).map(|_| Reader::new(brokers.clone())));
        Ok(Self {
            appender: Appender::new(brokers.clone()),
            fetchers: readers(FETCHERS)?,
            inspectors: readers(INSPECTORS)?,
            brokers,
        })
    }

    pub async fn create_topics(&self, settings: &Settings) -> StoreResult<()> {
        let settings = settings.clone();
        let created = self.inspectors.submit(move |reader| topics::create(reader, &settings))?;
        // Each of its steps is bounded, but together they may take longer than one call.
        created.await.map_err(|_| self.brokers.stopped())?
    }
}

#[async_trait]
impl Log for KafkaLog {
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position> {
        self.appender.append(topic, payload).await
    }

    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), Unappended> {
        self.appender.append_all(topic, payloads).await
    }

    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>> {
        self.fetchers.call(move |reader| reader.fetch(topic, position)).await
    }

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState> {
        self.inspectors.call(move |reader| reader.describe(topic)).await
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> StoreResult<Box<dyn Consumer>> {
        Ok(Box::new(KafkaConsumer::join(self.brokers.clone(), topic, group)?))
    }

    async fn committed(&self, topic: Topic, group: &str) -> StoreResult<Offsets> {
        let group = group.to_owned();
        self.inspectors.call(move |reader| reader.committed(topic, &group)).await
    }

    async fn trim(&self, topic: Topic, below: &Offsets) -> StoreResult<()> {
        let below = below.clone();
        self.inspectors.call(move |reader| topics::trim(reader, topic, &below)).await
    }

    /// The topic's `retention.ms` does this.
    async fn expire(&self, _: Topic, _: Timestamp, _: &Offsets) -> StoreResult<()> {
        Ok(())
    }

    /// Kafka deletes a segment by itself, once all of it is trimmed.
    async fn reclaim(&self) -> StoreResult<()> {
        Ok(())
    }
}
