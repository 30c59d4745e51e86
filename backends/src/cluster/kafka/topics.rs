//! Creating, configuring and trimming topics. These calls block.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigSource, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use spillway_domain::backoff::Backoff;
use spillway_domain::log::{MAX_RECORD_BYTES, Offset, Offsets, Partition, Topic};
use spillway_domain::settings::{self, Settings};
use spillway_domain::{StoreError, StoreResult};

use super::brokers::{Brokers, Noting, millis};
use super::reader::Reader;
use super::stamp;
use crate::cluster::{missing, replicas};

/// The largest record, and room for its framing.
pub const MAX_BATCH_BYTES: usize = MAX_RECORD_BYTES + (64 << 10);

const TRIM_TIMEOUT: Duration = Duration::from_secs(8);
const CREATE_TIMEOUT: Duration = Duration::from_secs(30);
/// Kafka frees only whole segments, so one spans at most this share of the time that its records may stay.
const SEGMENTS_A_PERIOD: u32 = 8;
const SHORTEST_SEGMENT: Duration = Duration::from_secs(1);

type Admin = AdminClient<Noting>;
type Configs = BTreeMap<String, String>;

const UNLIMITED: &str = "-1";
/// Where an operator's longer `retention.ms` is moved, so that the sweeper obeys it and Kafka deletes nothing unread.
/// Kafka itself reads this config only on a compacted topic.
const SWEEPERS_RETENTION: &str = "delete.retention.ms";

pub fn create_stamp_topic(reader: &mut Reader, settings: &settings::Kafka) -> StoreResult<()> {
    let admin = connect(reader)?;
    create_if_missing(reader, &admin, stamp::TOPIC, 1, &common_configs(), settings)
}

/// Creates the topics that are missing, brings every topic's configs up to date, and waits until each can be used.
pub fn create(reader: &mut Reader, settings: &Settings) -> StoreResult<()> {
    let (admin, brokers) = (connect(reader)?, reader.brokers.clone());
    let partitions = i32::try_from(settings.kafka.partitions.get()).unwrap_or(i32::MAX);
    for topic in Topic::ALL {
        let configs = configs_for(topic, settings, Configs::new());
        create_if_missing(reader, &admin, topic.name(), partitions, &configs, &settings.kafka)?;
        let updated = update_configs(&admin, &brokers.topic(topic), |own| configs_for(topic, settings, own));
        updated.map_err(|error| configs_failed(&brokers, topic, error))?;
    }
    Ok(())
}

pub fn retention(reader: &mut Reader, topic: Topic) -> StoreResult<Option<Duration>> {
    let configs = own_configs(&connect(reader)?, &reader.brokers.topic(topic));
    Ok(retention_in(&configs.map_err(|error| configs_failed(&reader.brokers, topic, error))?))
}

/// The client drops the error of a topic whose configs it is not given, so the two causes look alike.
fn configs_failed(brokers: &Brokers, topic: Topic, error: KafkaError) -> StoreError {
    match error {
        KafkaError::AdminOp(Code::UnknownTopicOrPartition) => {
            missing(format!("this user is denied `DescribeConfigs` on the Kafka topic {}, or it", brokers.topic(topic)))
        }
        other => brokers.unavailable(other),
    }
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

/// Kafka's retention cannot know what is unread, so it is off and the sweeper trims. A leader that is out of sync would
/// drop acknowledged records.
fn common_configs() -> Configs {
    let configs = [
        ("message.timestamp.type", "LogAppendTime"),
        ("cleanup.policy", "delete"),
        ("max.message.bytes", &MAX_BATCH_BYTES.to_string()),
        ("retention.ms", UNLIMITED),
        ("retention.bytes", UNLIMITED),
        ("unclean.leader.election.enable", "false"),
    ];
    configs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// All that a topic is to have, given what it has.
fn configs_for(topic: Topic, settings: &Settings, mut own: Configs) -> Configs {
    let kept = if topic == Topic::Pastes { settings.pastes.erase_within.0 } else { settings.log.retention.0 };
    let mut required = common_configs();
    required.insert("segment.ms".into(), millis((kept / SEGMENTS_A_PERIOD).max(SHORTEST_SEGMENT)));
    if let Some(longer) = retention_in(&own).filter(|&retention| topic != Topic::Pastes && retention > kept) {
        required.insert(SWEEPERS_RETENTION.into(), millis(longer));
    }
    // An operator's limit in bytes guards a disk, and stands.
    if topic != Topic::Pastes && own.contains_key("retention.bytes") {
        required.remove("retention.bytes");
    }
    own.extend(required);
    own
}

fn retention_in(configs: &Configs) -> Option<Duration> {
    let millis = ["retention.ms", SWEEPERS_RETENTION].into_iter().filter_map(|name| configs.get(name)?.parse().ok());
    millis.max().map(Duration::from_millis)
}

fn create_if_missing(
    reader: &mut Reader,
    admin: &Admin,
    topic: &str,
    partitions: i32,
    configs: &Configs,
    settings: &settings::Kafka,
) -> StoreResult<()> {
    if !reader.exists(topic)? {
        let (name, replicas) =
            (reader.brokers.topic(topic), replicas(settings.replication, reader.count_brokers(topic)?));
        let replicas = i32::try_from(replicas).unwrap_or(i32::MAX);
        create_one(admin, &name, partitions, replicas, configs).map_err(|error| match error {
            KafkaError::AdminOp(code @ (Code::InvalidReplicationFactor | Code::InvalidPartitions)) => {
                StoreError::Refused(format!(
                    "Kafka refused to create the topic {name} (see `kafka.replication` and `kafka.partitions`): {code}"
                ))
            }
            other => reader.brokers.unavailable(other),
        })?;
    }
    await_leaders(reader, topic)
}

fn create_one(admin: &Admin, name: &str, partitions: i32, replicas: i32, configs: &Configs) -> KafkaResult<()> {
    let majority = (replicas / 2 + 1).to_string();
    // These two are the operator's to change later. A consumer inflates a whole fetch at once, so its memory is
    // bounded only if the broker stores no batch compressed, whoever produced it.
    let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(replicas))
        .set("min.insync.replicas", &majority)
        .set("compression.type", "uncompressed");
    let topic = configs.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
    match block_on(admin.create_topics([&topic], &options(CREATE_TIMEOUT)))?.pop() {
        Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(KafkaError::AdminOp(code)),
        _ => Ok(()),
    }
}

/// A new topic takes a moment to reach every broker.
fn await_leaders(reader: &mut Reader, topic: &str) -> StoreResult<()> {
    let (deadline, mut backoff) = (Instant::now() + CREATE_TIMEOUT, Backoff::for_races());
    while !reader.exists(topic)? && Instant::now() < deadline {
        thread::sleep(backoff.next_delay());
    }
    reader.describe(topic).map(drop)
}

/// Those that are set on the topic itself.
fn own_configs(admin: &Admin, name: &str) -> KafkaResult<Configs> {
    let described = block_on(admin.describe_configs([&ResourceSpecifier::Topic(name)], &options(CREATE_TIMEOUT)))?;
    let resources = described.into_iter().collect::<Result<Vec<_>, _>>().map_err(KafkaError::AdminOp)?;
    // A topic has at least its defaults. An empty answer, taken for its configs, would have them wiped.
    if resources.iter().all(|resource| resource.entries.is_empty()) {
        return Err(KafkaError::AdminOp(Code::UnknownTopicOrPartition));
    }
    let entries = resources.into_iter().flat_map(|resource| resource.entries);
    let own = entries.filter(|entry| entry.source == ConfigSource::DynamicTopic);
    Ok(own.filter_map(|entry| Some((entry.name, entry.value?))).collect())
}

/// The request replaces all of a topic's configs, so `update` is given them all.
fn update_configs(admin: &Admin, name: &str, update: impl FnOnce(Configs) -> Configs) -> KafkaResult<()> {
    let old = own_configs(admin, name)?;
    let new = update(old.clone());
    if new == old {
        return Ok(());
    }
    let change = AlterConfig::new(ResourceSpecifier::Topic(name));
    let change = new.iter().fold(change, |change, (name, value)| change.set(name, value));
    match block_on(admin.alter_configs([&change], &options(CREATE_TIMEOUT)))?.pop() {
        Some(Err((_, code))) => Err(KafkaError::AdminOp(code)),
        _ => Ok(()),
    }
}

/// Not kept: nothing drains an admin client's errors, which would pile up through an outage.
fn connect(reader: &Reader) -> StoreResult<Admin> {
    let brokers = &reader.brokers;
    brokers.config().create_with_context(Noting(brokers.clone())).map_err(|error| brokers.unavailable(error))
}

fn options(timeout: Duration) -> AdminOptions {
    AdminOptions::new().request_timeout(Some(timeout)).operation_timeout(Some(timeout))
}
