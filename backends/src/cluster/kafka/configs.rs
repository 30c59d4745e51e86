//! The configs that our topics need, and what to say of those that a managed Kafka refuses. These calls block.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{AlterConfig, ConfigSource, ResourceSpecifier};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreError, StoreResult};

use super::brokers::{Brokers, code_of, millis};
use super::topics::{Admin, CREATE_TIMEOUT, MAX_BATCH_BYTES, options};
use crate::cluster::missing;

/// Kafka frees only whole segments, so one spans at most this share of the time that its records may stay.
const SEGMENTS_A_PERIOD: u32 = 8;
const SHORTEST_SEGMENT: Duration = Duration::from_secs(1);

pub type Configs = BTreeMap<String, String>;

const UNLIMITED: &str = "-1";
/// Where an operator's longer `retention.ms` is moved, so that the sweeper obeys it and Kafka deletes nothing unread.
/// Kafka itself reads this config only on a compacted topic.
const SWEEPERS_RETENTION: &str = "delete.retention.ms";

/// Kafka's retention cannot know what is unread, so it is off and the sweeper trims. A leader that is out of sync would
/// drop acknowledged records.
pub fn common() -> Configs {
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
pub fn of_topic(topic: Topic, settings: &Settings, mut own: Configs) -> Configs {
    let kept = if topic == Topic::Pastes { settings.pastes.erase_within.0 } else { settings.log.retention.0 };
    let mut required = common();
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

pub fn retention(admin: &Admin, brokers: &Brokers, topic: &str) -> StoreResult<Option<Duration>> {
    let described = describe(admin, &brokers.topic(topic)).map_err(|error| failed(brokers, topic, error))?;
    Ok(retention_in(&described.own))
}

/// The request replaces all of a topic's configs, so `update` is given them all. One that Kafka refuses is no fault if
/// the topic has that value anyway.
pub fn update(
    admin: &Admin,
    brokers: &Brokers,
    topic: &str,
    update: impl FnOnce(Configs) -> Configs,
) -> StoreResult<()> {
    let name = brokers.topic(topic);
    let unmet = || {
        let Described { own, effective } = describe(admin, &name)?;
        let mut changes = update(own.clone());
        changes.retain(|config, value| own.get(config) != Some(value));
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let with = |changes: &Configs| own.clone().into_iter().chain(changes.clone()).collect();
        let refused = set_all_but_refused(changes, |changes, is_trial| alter(admin, &name, &with(changes), is_trial))?;
        let unmet = refused.into_iter().filter(|(config, value)| effective.get(config) != Some(value));
        Ok(unmet.map(|(config, value)| format!("`{config}={value}`")).collect())
    };
    match unmet().map_err(|error| failed(brokers, topic, error))?.join(", ") {
        none if none.is_empty() => Ok(()),
        configs => Err(StoreError::refused(format!(
            "Kafka refuses {configs} for the topic {name}: have its administrator allow or set that (`docs/connections.md` \
             says why each config is needed)"
        ))),
    }
}

/// Returns the configs that were left out. Kafka's answer names none, so each is tried alone: `set` is told to change
/// nothing then.
pub fn set_all_but_refused(
    mut configs: Configs,
    set: impl Fn(&Configs, bool) -> KafkaResult<()>,
) -> KafkaResult<Configs> {
    let mut refused = Configs::new();
    match set(&configs, false) {
        Err(error) if is_refusal(&error) => {}
        outcome => return outcome.map(|()| refused),
    }
    for (name, value) in configs.clone() {
        match set(&[(name.clone(), value)].into(), true) {
            Err(error) if is_refusal(&error) => refused.extend(configs.remove_entry(&name)),
            outcome => outcome?,
        }
    }
    set(&configs, false).map(|()| refused)
}

fn is_refusal(error: &KafkaError) -> bool {
    matches!(code_of(error), Some(Code::InvalidConfig | Code::PolicyViolation))
}

struct Described {
    /// Those that are set on the topic itself.
    own: Configs,
    effective: Configs,
}

fn describe(admin: &Admin, name: &str) -> KafkaResult<Described> {
    let described = block_on(admin.describe_configs([&ResourceSpecifier::Topic(name)], &options(CREATE_TIMEOUT)))?;
    let resources = described.into_iter().collect::<Result<Vec<_>, _>>().map_err(KafkaError::AdminOp)?;
    let entries: Vec<_> = resources.into_iter().flat_map(|resource| resource.entries).collect();
    // A topic has at least its defaults. An empty answer, taken for its configs, would have them wiped.
    if entries.is_empty() {
        return Err(KafkaError::AdminOp(Code::UnknownTopicOrPartition));
    }
    let values = |only_own: bool| {
        let wanted = entries.iter().filter(|entry| !only_own || entry.source == ConfigSource::DynamicTopic);
        wanted.filter_map(|entry| Some((entry.name.clone(), entry.value.clone()?))).collect()
    };
    Ok(Described { own: values(true), effective: values(false) })
}

fn alter(admin: &Admin, name: &str, configs: &Configs, is_trial: bool) -> KafkaResult<()> {
    let change = AlterConfig::new(ResourceSpecifier::Topic(name));
    let change = configs.iter().fold(change, |change, (name, value)| change.set(name, value));
    match block_on(admin.alter_configs([&change], &options(CREATE_TIMEOUT).validate_only(is_trial)))?.pop() {
        Some(Err((_, code))) => Err(KafkaError::AdminOp(code)),
        _ => Ok(()),
    }
}

/// The client drops the error of a topic whose configs it is not given, so the two causes look alike.
fn failed(brokers: &Brokers, topic: &str, error: KafkaError) -> StoreError {
    let name = brokers.topic(topic);
    match error {
        KafkaError::AdminOp(Code::UnknownTopicOrPartition) => {
            missing(format!("this user is denied `DescribeConfigs` on the Kafka topic {name}, or it"))
        }
        _ if is_refusal(&error) => {
            StoreError::refused(format!("Kafka refuses any change to the configs of {name}: {error}"))
        }
        _ => brokers.failed(topic, error),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn the_configs_that_a_policy_refuses_are_found_and_the_rest_are_set() {
        const FORBIDDEN: [&str; 2] = ["retention.ms", "unclean.leader.election.enable"];
        let stored = RefCell::new(Configs::new());
        let refused = set_all_but_refused(common(), |configs, is_trial| {
            if FORBIDDEN.iter().any(|name| configs.contains_key(*name)) {
                return Err(KafkaError::AdminOp(Code::PolicyViolation));
            }
            if !is_trial {
                stored.replace(configs.clone());
            }
            Ok(())
        });
        assert!(refused.unwrap().keys().eq(FORBIDDEN));
        assert_eq!(stored.borrow().len(), common().len() - FORBIDDEN.len());
    }
}
