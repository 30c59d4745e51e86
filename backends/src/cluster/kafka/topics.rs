//! Creating and trimming topics. These calls block.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::settings::{self, Settings};
use spillway_domain::stores::log::{Offset, Offsets, Partition, Topic};
use spillway_domain::{Cause, StoreError, StoreResult};

use super::brokers::Admin;
use super::racks::critical_site;
use super::reader::Reader;
use super::topic_configs::{self, CREATE_TIMEOUT, Configs, admin_options};
use crate::cluster::settings::replicas;

pub const STAMP_TOPIC: &str = "spillway";
const TRIM_TIMEOUT: Duration = Duration::from_secs(8);

pub fn create_stamp_topic(reader: &mut Reader, settings: &settings::Kafka) -> StoreResult<()> {
    let admin = reader.brokers.admin()?;
    create_if_missing(reader, &admin, STAMP_TOPIC, 1, topic_configs::common(), settings)
}

/// Creates the topics that are missing, brings every topic's configs up to date, and waits until each can be used.
pub fn create(reader: &mut Reader, settings: &Settings) -> StoreResult<()> {
    let (admin, brokers) = (reader.brokers.admin()?, reader.brokers.clone());
    let partitions = i32::try_from(settings.kafka.partitions.get()).unwrap_or(i32::MAX);
    for topic in Topic::OWN {
        let retention = if topic == Topic::Pastes { settings.pastes.erase_within } else { settings.log.retention };
        let wanted = |own| topic_configs::of_topic(topic, retention.0, own);
        create_if_missing(reader, &admin, topic.name(), partitions, wanted(Configs::new()), &settings.kafka)?;
        topic_configs::update(&admin, &brokers, topic.name(), wanted)?;
    }
    topic_configs::update(&admin, &brokers, STAMP_TOPIC, |_| topic_configs::common())?;
    Topic::OWN.map(Topic::name).into_iter().chain([STAMP_TOPIC]).try_for_each(|topic| check_placement(reader, topic))
}

/// Kafka spreads a new topic over the racks that it knows at the time, and never moves it.
fn check_placement(reader: &mut Reader, topic: &str) -> StoreResult<()> {
    if let Some(site) = critical_site(&reader.describe_topic(topic)?.replicas, reader.brokers.site.as_deref()) {
        tracing::warn!(
            "the Kafka topic {} would not survive the loss of a site: {site}. Give every broker its `broker.rack`, and \
             reassign the partitions over three racks",
            reader.brokers.prefixed(topic)
        );
    }
    Ok(())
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
    let (admin, brokers) = (reader.brokers.admin()?, &reader.brokers);
    let deleted = brokers.partition_list(topic, &below).and_then(|below| {
        // The request can succeed while single partitions fail, so each result is checked.
        let results = block_on(admin.delete_records(&below, &admin_options(TRIM_TIMEOUT)))?;
        results.elements().iter().try_for_each(|result| result.error())
    });
    deleted.map_err(|error| brokers.failed(topic, error))
}

/// Creates a topic without the configs that Kafka refuses: [`topic_configs::update`] says whether that matters.
fn create_if_missing(
    reader: &mut Reader,
    admin: &Admin,
    topic: &str,
    partitions: i32,
    mut configs: Configs,
    settings: &settings::Kafka,
) -> StoreResult<()> {
    if !reader.exists(topic)? {
        let name = reader.brokers.prefixed(topic);
        let replicas = i32::try_from(replicas(settings.replication, reader.count_brokers(topic)?)).unwrap_or(i32::MAX);
        // These two configs are the operator's to change later. A consumer inflates a whole fetch at once, so its
        // memory is bounded only if the broker stores no batch compressed, whoever produced it.
        configs.insert("min.insync.replicas".into(), (replicas / 2 + 1).to_string());
        configs.insert("compression.type".into(), "uncompressed".into());
        let create = |configs: &Configs, validate_only| {
            let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(replicas));
            let topic = configs.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
            let options = admin_options(CREATE_TIMEOUT).validate_only(validate_only);
            match block_on(admin.create_topics([&topic], &options))?.pop() {
                Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(KafkaError::AdminOp(code)),
                _ => Ok(()),
            }
        };
        let refused = topic_configs::set_all_but_refused(configs, create).map_err(|error| match error {
            KafkaError::AdminOp(
                code @ (Code::InvalidReplicationFactor | Code::InvalidPartitions | Code::PolicyViolation),
            ) => StoreError::refused(Cause::within(
                format!("Kafka refused to create the topic {name} (see `kafka.replication` and `kafka.partitions`)"),
                code,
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
