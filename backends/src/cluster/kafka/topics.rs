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
use spillway_domain::settings::Settings;
use spillway_domain::{StoreError, StoreResult};

use super::brokers::{Noting, millis};
use super::reader::Reader;

/// The largest record, and room for its framing.
pub const MAX_BATCH_BYTES: usize = MAX_RECORD_BYTES + (64 << 10);

const TRIM_TIMEOUT: Duration = Duration::from_secs(8);
const CREATE_TIMEOUT: Duration = Duration::from_secs(30);
/// Kafka frees only whole segments, so one spans at most this share of the time that its records may stay.
const SEGMENTS_A_PERIOD: u32 = 8;
const SHORTEST_SEGMENT: Duration = Duration::from_secs(1);

type Admin = AdminClient<Noting>;
type Configs = BTreeMap<String, String>;

/// Creates the topics that are missing, brings every topic's configs up to date, and waits until each can be used.
pub fn create(reader: &mut Reader, settings: &Settings) -> StoreResult<()> {
    let brokers = reader.brokers.clone();
    let admin = connect(reader)?;
    for topic in Topic::ALL {
        let (name, configs) = (brokers.topic(topic), required_configs(topic, settings));
        if !reader.exists(topic)? {
            create_one(&admin, &name, &configs, settings).map_err(|error| match error {
                KafkaError::AdminOp(code @ (Code::InvalidReplicationFactor | Code::InvalidPartitions)) => {
                    StoreError::Refused(format!(
                        "Kafka refused to create the topic {name} (see `kafka.replication` and `kafka.partitions`): {code}"
                    ))
                }
                other => brokers.unavailable(other),
            })?;
        }
        await_leaders(reader, topic)?;
        update_configs(&admin, &name, configs).map_err(|error| brokers.unavailable(error))?;
    }
    Ok(())
}

pub fn trim(reader: &mut Reader, topic: Topic, below: &Offsets) -> StoreResult<()> {
    let held = reader.describe(topic)?.held;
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

fn required_configs(topic: Topic, settings: &Settings) -> Configs {
    let (kept, retention) = match topic {
        // No limit: a stopped worker must lose nothing. The sweeper trims it.
        Topic::Pastes => (settings.pastes.erase_within.0, "-1".into()),
        Topic::Events | Topic::Logs => (settings.log.retention.0, millis(settings.log.retention.0)),
    };
    let mut configs = vec![
        ("message.timestamp.type", "LogAppendTime".into()),
        ("cleanup.policy", "delete".into()),
        ("max.message.bytes", MAX_BATCH_BYTES.to_string()),
        ("retention.ms", retention),
        ("segment.ms", millis((kept / SEGMENTS_A_PERIOD).max(SHORTEST_SEGMENT))),
    ];
    if topic == Topic::Pastes {
        configs.push(("retention.bytes", "-1".into()));
    }
    configs.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

fn create_one(admin: &Admin, name: &str, configs: &Configs, settings: &Settings) -> KafkaResult<()> {
    let count = |wanted: std::num::NonZeroU32| i32::try_from(wanted.get()).unwrap_or(i32::MAX);
    let replicas = count(settings.kafka.replication);
    let majority = (replicas / 2 + 1).to_string();
    // These two are the operator's to change later. A consumer inflates a whole fetch at once, so its memory is
    // bounded only if the broker stores no batch compressed, whoever produced it.
    let topic = NewTopic::new(name, count(settings.kafka.partitions), TopicReplication::Fixed(replicas))
        .set("min.insync.replicas", &majority)
        .set("compression.type", "uncompressed");
    let topic = configs.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
    match block_on(admin.create_topics([&topic], &options(CREATE_TIMEOUT)))?.pop() {
        Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(KafkaError::AdminOp(code)),
        _ => Ok(()),
    }
}

/// A new topic takes a moment to reach every broker.
fn await_leaders(reader: &mut Reader, topic: Topic) -> StoreResult<()> {
    let (deadline, mut backoff) = (Instant::now() + CREATE_TIMEOUT, Backoff::for_races());
    while !reader.exists(topic)? && Instant::now() < deadline {
        thread::sleep(backoff.next_delay());
    }
    reader.describe(topic).map(drop)
}

fn update_configs(admin: &Admin, name: &str, required: Configs) -> KafkaResult<()> {
    let (topic, options) = (ResourceSpecifier::Topic(name), options(CREATE_TIMEOUT));
    let described = block_on(admin.describe_configs([&topic], &options))?.into_iter().collect::<Result<Vec<_>, _>>();
    let entries = described.map_err(KafkaError::AdminOp)?.into_iter().flat_map(|resource| resource.entries);
    let own = entries.filter(|entry| entry.source == ConfigSource::DynamicTopic);
    let mut configs: Configs = own.filter_map(|entry| Some((entry.name, entry.value?))).collect();
    if required.iter().all(|(name, value)| configs.get(name) == Some(value)) {
        return Ok(());
    }
    // The request replaces all of a topic's configs, so it repeats those that are the operator's.
    configs.extend(required);
    let change = configs.iter().fold(AlterConfig::new(topic), |change, (name, value)| change.set(name, value));
    match block_on(admin.alter_configs([&change], &options))?.pop() {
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
