//! Adds other people's Kafka topics to the log of either profile, for reading only.
//!
//! Every call that could change a topic goes to the install's own log, and is refused for a foreign topic.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::paste::PasteId;
use spillway_domain::settings::{self, Profile, Settings};
use spillway_domain::stores::log::{
    AppendError, Checkpoints, Consumer, Log, Offset, Offsets, Partition, Position, Record, SerialMark, Topic,
    TopicState,
};
use spillway_domain::{StoreError, StoreResult, Stores};
use tokio::sync::OnceCell;

use super::brokers::Brokers;
use super::clients::KafkaClients;
use super::consumer::KafkaConsumer;
use super::topics::STAMP_TOPIC;

pub fn with_foreign_topics(stores: Stores, settings: &Settings) -> Stores {
    let own_names = Topic::OWN.map(Topic::name).into_iter().chain([STAMP_TOPIC]);
    let (own_names, group_prefix) = match settings.profile {
        Profile::Cluster => (own_names.map(|name| format!("{}{name}", settings.kafka.prefix)).collect(), String::new()),
        // No stamp keeps two such installs from one prefix, and in one group each would get half of the records.
        Profile::Embedded => (Vec::new(), format!("spillway-{}-", stores.install.id)),
    };
    let (own, site, settings, clients) = (stores.log, settings.site.clone(), settings.kafka.clone(), OnceCell::new());
    Stores { log: Arc::new(WithForeignTopics { own, own_names, settings, site, group_prefix, clients }), ..stores }
}

struct WithForeignTopics {
    own: Arc<dyn Log>,
    /// What the install's own topics are called in Kafka.
    own_names: Vec<String>,
    settings: settings::Kafka,
    site: Option<String>,
    group_prefix: String,
    /// Made on first use, since most installs have no source.
    clients: OnceCell<KafkaClients>,
}

impl WithForeignTopics {
    /// `None` for one of the install's own topics.
    async fn clients_for(&self, topic: Topic) -> StoreResult<Option<&KafkaClients>> {
        let Topic::Foreign(name) = topic else { return Ok(None) };
        if self.own_names.iter().any(|own| own == name) {
            return Err(StoreError::refused(format!("the topic {name} is Spillway's own, so it cannot be a source")));
        }
        let make = || async {
            KafkaClients::of(Brokers::new(&self.settings, self.site.clone())?.for_foreign_topics(&self.group_prefix))
        };
        self.clients.get_or_try_init(make).await.map(Some)
    }

    fn owner_of(&self, topic: Topic) -> StoreResult<&dyn Log> {
        match topic {
            Topic::Foreign(name) => Err(StoreError::refused(format!("the topic {name} is not Spillway's to change"))),
            _ => Ok(&*self.own),
        }
    }
}

#[async_trait]
impl Log for WithForeignTopics {
    async fn append(&self, topic: Topic, payload: Bytes) -> StoreResult<Position> {
        self.owner_of(topic)?.append(topic, payload).await
    }

    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        match self.owner_of(topic) {
            Ok(log) => log.append_all(topic, payloads).await,
            Err(error) => Err(AppendError { payloads, in_doubt: false, error }),
        }
    }

    async fn fetch(&self, topic: Topic, position: Position) -> StoreResult<Option<Record>> {
        let Some(clients) = self.clients_for(topic).await? else { return self.own.fetch(topic, position).await };
        clients.fetches.call(move |reader| reader.fetch(topic.name(), position)).await
    }

    async fn read(&self, topic: Topic, partition: Partition, range: Range<Offset>) -> StoreResult<Option<Vec<Record>>> {
        let Some(clients) = self.clients_for(topic).await? else { return self.own.read(topic, partition, range).await };
        clients.scans.call(move |reader| reader.read(topic.name(), partition, range)).await
    }

    async fn describe(&self, topic: Topic) -> StoreResult<TopicState> {
        let Some(clients) = self.clients_for(topic).await? else { return self.own.describe(topic).await };
        clients.metadata.call(move |reader| reader.describe(topic.name())).await
    }

    async fn describe_agreed(&self, topic: Topic) -> StoreResult<TopicState> {
        let Some(clients) = self.clients_for(topic).await? else { return self.own.describe_agreed(topic).await };
        clients.metadata.call(move |reader| reader.describe_agreed(topic.name())).await
    }

    async fn check_appendable(&self, topic: Topic) -> StoreResult<()> {
        self.owner_of(topic)?.check_appendable(topic).await
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> StoreResult<Box<dyn Consumer>> {
        let Some(clients) = self.clients_for(topic).await? else { return self.own.subscribe(topic, group).await };
        Ok(Box::new(KafkaConsumer::join(&clients.brokers, None, topic, group)?))
    }

    async fn committed(&self, topic: Topic, group: &str) -> StoreResult<Checkpoints> {
        let Some(clients) = self.clients_for(topic).await? else { return self.own.committed(topic, group).await };
        clients.committed(topic.name(), group).await
    }

    async fn trim(&self, topic: Topic, below: &Offsets) -> StoreResult<()> {
        self.owner_of(topic)?.trim(topic, below).await
    }

    async fn own_retention(&self, topic: Topic) -> StoreResult<Option<Duration>> {
        self.owner_of(topic)?.own_retention(topic).await
    }

    async fn serial_mark(&self) -> StoreResult<Option<SerialMark>> {
        self.own.serial_mark().await
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.own.set_serial_mark(serial).await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        self.own.reclaim().await
    }
}
