//! The log in Kafka.

mod batch_consumer;
mod brokers;
mod client_closing;
mod client_pool;
mod clients;
mod commit_metadata;
mod consumer;
mod ffi;
mod foreign;
mod group_member;
mod group_offsets;
mod leader_watch;
mod producer;
mod racks;
mod range_fetch;
mod reader;
mod stamp;
mod topic_configs;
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
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::{
    AppendError, Checkpoints, Consumer, Log, Offset, Offsets, Partition, Position, Record, SerialMark, Topic,
    TopicState,
};

pub use self::clients::KafkaClients;
use self::consumer::KafkaConsumer;
pub use self::foreign::with_foreign_topics;
use self::stamp::StampedTopics;
use super::error::is_missing;

const CREATE_ATTEMPTS: usize = 12;

pub struct KafkaLog(Arc<StampedTopics>);

impl KafkaLog {
    pub fn new(clients: KafkaClients, install: &Install) -> Self {
        Self(Arc::new(StampedTopics::new(clients, install)))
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

    /// The stamp goes first, so that no topic of another install is reconfigured. Each request is bounded, but together
    /// they may take longer than one call of the pool.
    async fn try_create_topics(&self, settings: &Settings, is_new_install: bool) -> StoreResult<()> {
        let (kafka, settings) = (settings.kafka.clone(), settings.clone());
        self.0.unchecked().metadata.submit(move |reader| topics::create_stamp_topic(reader, &kafka))?.await?;
        self.0.claim(is_new_install).await?;
        self.0.checked().await?.metadata.submit(move |reader| topics::create(reader, &settings))?.await
    }
}

#[async_trait]
impl Log for KafkaLog {
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position> {
        self.0.checked().await?.appender.append(topic.name(), payload).await
    }

    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        match self.0.checked().await {
            Ok(clients) => clients.appender.append_all(topic.name(), payloads).await,
            Err(error) => Err(AppendError { payloads, in_doubt: false, error }),
        }
    }

    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>> {
        self.0.checked().await?.fetches.call(move |reader| reader.fetch(topic.name(), position)).await
    }

    async fn read(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> StoreResult<Option<Vec<Record>>> {
        self.0.checked().await?.scans.call(move |reader| reader.read(topic.name(), partition, range)).await
    }

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState> {
        self.0.checked().await?.metadata.call(move |reader| reader.describe(topic.name())).await
    }

    async fn describe_agreed(&self, topic: Topic) -> StoreResult<TopicState> {
        self.0.checked().await?.metadata.call(move |reader| reader.describe_agreed(topic.name())).await
    }

    async fn check_appendable(&self, topic: Topic) -> StoreResult<()> {
        self.0.checked().await?.check_appendable(topic.name()).await
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> StoreResult<Box<dyn Consumer>> {
        Ok(Box::new(KafkaConsumer::join(&self.0.unchecked().brokers, Some(self.0.clone()), topic, group)?))
    }

    async fn committed(&self, topic: Topic, group: &str) -> StoreResult<Checkpoints> {
        self.0.checked().await?.committed(topic.name(), group).await
    }

    async fn trim(&self, topic: Topic, below: &Offsets) -> StoreResult<()> {
        let below = below.clone();
        self.0.checked().await?.metadata.call(move |reader| topics::trim(reader, topic, &below)).await
    }

    async fn own_retention(&self, topic: Topic) -> StoreResult<Option<Duration>> {
        let metadata = &self.0.checked().await?.metadata;
        metadata.call(move |reader| topic_configs::retention(&reader.brokers, topic.name())).await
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
