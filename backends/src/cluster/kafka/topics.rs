//! Creating and trimming topics. These calls block.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::settings::{self, Settings};
use spillway_domain::stores::log::{MAX_RECORD_BYTES, Offset, Offsets, Partition, Topic};
use spillway_domain::{StoreError, StoreResult};

use super::brokers::Noting;
use super::configs::{self, Configs};
use super::reader::Reader;
use super::stamp;
use crate::cluster::replicas;

/// The largest record, and room for its framing.
pub const MAX_BATCH_BYTES: usize = MAX_RECORD_BYTES + (64 << 10);

const TRIM_TIMEOUT: Duration = Duration::from_secs(8);
pub const CREATE_TIMEOUT: Duration = Duration::from_secs(30);

pub type Admin = AdminClient<Noting>;

pub fn create_stamp_topic(reader: &mut Reader, settings: &settings::Kafka) -> StoreResult<()> {
    let admin = connect(reader)?;
    create_if_missing(reader, &admin, stamp::TOPIC, 1, configs::common(), settings)
}

/// Creates the topics that are missing, brings every topic's configs up to date, and waits until each can be used.
pub fn create(reader: &mut Reader, settings: &Settings) -> StoreResult<()> {
    let (admin, brokers) = (connect(reader)?, reader.brokers.clone());
    let partitions = i32::try_from(settings.kafka.partitions.get()).unwrap_or(i32::MAX);
    for topic in Topic::ALL {
        let wanted = |own| configs::of_topic(topic, settings, own);
        create_if_missing(reader, &admin, topic.name(), partitions, wanted(Configs::new()), &settings.kafka)?;
        configs::update(&admin, &brokers, topic.name(), wanted)?;
    }
    configs::update(&admin, &brokers, stamp::TOPIC, |_| configs::common())
}

pub fn retention(reader: &mut Reader, topic: Topic) -> StoreResult<Option<Duration>> {
    configs::retention(&connect(reader)?, &reader.brokers, topic.name())
}

pub fn trim(reader: &mut Reader, topic: Topic, below: &Offsets) -> StoreResult<()> {
    let held = reader.describe(topic.name())?.held;
    let cut = |(partition, held): (Partition, Range<Offset>)| {
        let below = held.end.min(*below.get(&partition)?);
        (below > held.start).then_some((partition, below))
    };
    let below: Offsets = held.into_iter().filter_map(cut).collect();
    if below.is_empty() {
        return Ok(());
    }
    let (admin, brokers) = (connect(reader)?, &reader.brokers);
    let deleted = brokers.partition_list(topic, &below).and_then(|below| {
        // A partition's failure comes inside a success.
        let results = block_on(admin.delete_records(&below, &options(TRIM_TIMEOUT)))?;
        results.elements().iter().try_for_each(|result| result.error())
    });
    deleted.map_err(|error| brokers.failed(topic, error))
}

/// Without the configs that Kafka refuses: [`configs::update`] says whether that matters.
fn create_if_missing(
    reader: &mut Reader,
    admin: &Admin,
    topic: &str,
    partitions: i32,
    mut configs: Configs,
    settings: &settings::Kafka,
) -> StoreResult<()> {
    if !reader.exists(topic)? {
        let name = reader.brokers.topic(topic);
        let replicas = i32::try_from(replicas(settings.replication, reader.count_brokers(topic)?)).unwrap_or(i32::MAX);
        // These two are the operator's to change later. A consumer inflates a whole fetch at once, so its memory is
        // bounded only if the broker stores no batch compressed, whoever produced it.
        configs.insert("min.insync.replicas".into(), (replicas / 2 + 1).to_string());
        configs.insert("compression.type".into(), "uncompressed".into());
        let create = |configs: &Configs, is_trial| {
            let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(replicas));
            let topic = configs.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
            match block_on(admin.create_topics([&topic], &options(CREATE_TIMEOUT).validate_only(is_trial)))?.pop() {
                Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(KafkaError::AdminOp(code)),
                _ => Ok(()),
            }
        };
        let refused = configs::set_all_but_refused(configs, create).map_err(|error| match error {
            KafkaError::AdminOp(
                code @ (Code::InvalidReplicationFactor | Code::InvalidPartitions | Code::PolicyViolation),
            ) => StoreError::refused(format!(
                "Kafka refused to create the topic {name} (see `kafka.replication` and `kafka.partitions`): {code}"
            )),
            other => reader.brokers.failed(topic, other),
        })?;
        for (config, value) in refused {
            tracing::warn!("Kafka refuses `{config}={value}`, so the topic {name} is made without it");
        }
    }
    await_leaders(reader, topic)
}

/// A new topic takes a moment to reach every broker.
fn await_leaders(reader: &mut Reader, topic: &str) -> StoreResult<()> {
    let (deadline, mut backoff) = (Instant::now() + CREATE_TIMEOUT, Backoff::for_races());
    while !reader.exists(topic)? && Instant::now() < deadline {
        thread::sleep(backoff.next_delay());
    }
    reader.describe(topic).map(drop)
}

/// Not kept: nothing drains an admin client's errors, which would pile up through an outage.
fn connect(reader: &Reader) -> StoreResult<Admin> {
    let brokers = &reader.brokers;
    brokers.config().create_with_context(Noting(brokers.clone())).map_err(|error| brokers.unavailable(error))
}

pub fn options(timeout: Duration) -> AdminOptions {
    AdminOptions::new().request_timeout(Some(timeout)).operation_timeout(Some(timeout))
}
