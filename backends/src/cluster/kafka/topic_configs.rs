//! The configs that our topics need, and the handling of configs that a managed Kafka refuses. These calls block.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{AdminOptions, AlterConfig, ConfigSource, ResourceSpecifier};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use spillway_domain::stores::log::{MAX_RECORD_BYTES, Topic};
use spillway_domain::{Cause, StoreError, StoreResult};

use super::brokers::{Admin, Brokers, code_of, millis};
use crate::cluster::error::missing;

/// The largest record, and room for its framing.
pub const MAX_BATCH_BYTES: usize = MAX_RECORD_BYTES + (64 << 10);
pub const CREATE_TIMEOUT: Duration = Duration::from_secs(30);
/// Kafka frees only whole segments, so a segment spans at most this share of its topic's retention.
const SEGMENTS_PER_RETENTION: u32 = 8;
const MIN_SEGMENT: Duration = Duration::from_secs(1);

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

/// All the configs that a topic is to have, given how long its records stay and its `own` configs so far.
pub fn of_topic(topic: Topic, retention: Duration, mut own: Configs) -> Configs {
    let mut required = common();
    required.insert("segment.ms".into(), millis((retention / SEGMENTS_PER_RETENTION).max(MIN_SEGMENT)));
    if let Some(longer) = retention_in(&own).filter(|&theirs| topic != Topic::Pastes && theirs > retention) {
        required.insert(SWEEPERS_RETENTION.into(), millis(longer));
    }
    // An operator's limit in bytes guards a disk, and is kept.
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

pub fn retention(brokers: &Arc<Brokers>, topic: &str) -> StoreResult<Option<Duration>> {
    let described = describe(&brokers.admin()?, &brokers.prefixed(topic));
    Ok(retention_in(&described.map_err(|error| failed(brokers, topic, error))?.own))
}

/// The request replaces all of a topic's configs, so `update` is given them all. A refused config is no fault if
/// the topic has that value anyway.
pub fn update(
    admin: &Admin,
    brokers: &Brokers,
    topic: &str,
    update: impl FnOnce(Configs) -> Configs,
) -> StoreResult<()> {
    let name = brokers.prefixed(topic);
    let unmet = || {
        let TopicConfigs { own, effective } = describe(admin, &name)?;
        let mut changes = update(own.clone());
        changes.retain(|config, value| own.get(config) != Some(value));
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let with = |changes: &Configs| own.clone().into_iter().chain(changes.clone()).collect();
        let refused =
            set_all_but_refused(changes, |changes, validate_only| alter(admin, &name, &with(changes), validate_only))?;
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

/// Returns the configs that were left out. Kafka's answer names none, so each is tried alone: `set` is then told to
/// validate only.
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

pub fn admin_options(timeout: Duration) -> AdminOptions {
    AdminOptions::new().request_timeout(Some(timeout)).operation_timeout(Some(timeout))
}

fn is_refusal(error: &KafkaError) -> bool {
    matches!(code_of(error), Some(Code::InvalidConfig | Code::PolicyViolation))
}

struct TopicConfigs {
    /// The configs that are set on the topic itself.
    own: Configs,
    effective: Configs,
}

fn describe(admin: &Admin, name: &str) -> KafkaResult<TopicConfigs> {
    let described =
        block_on(admin.describe_configs([&ResourceSpecifier::Topic(name)], &admin_options(CREATE_TIMEOUT)))?;
    let resources = described.into_iter().collect::<Result<Vec<_>, _>>().map_err(KafkaError::AdminOp)?;
    let entries: Vec<_> = resources.into_iter().flat_map(|resource| resource.entries).collect();
    // A topic has at least its defaults. Trusting an empty answer would make the update wipe its configs.
    if entries.is_empty() {
        return Err(KafkaError::AdminOp(Code::UnknownTopicOrPartition));
    }
    let values = |only_own: bool| {
        let wanted = entries.iter().filter(|entry| !only_own || entry.source == ConfigSource::DynamicTopic);
        wanted.filter_map(|entry| Some((entry.name.clone(), entry.value.clone()?))).collect()
    };
    Ok(TopicConfigs { own: values(true), effective: values(false) })
}

fn alter(admin: &Admin, name: &str, configs: &Configs, validate_only: bool) -> KafkaResult<()> {
    let change = AlterConfig::new(ResourceSpecifier::Topic(name));
    let change = configs.iter().fold(change, |change, (name, value)| change.set(name, value));
    match block_on(admin.alter_configs([&change], &admin_options(CREATE_TIMEOUT).validate_only(validate_only)))?.pop() {
        Some(Err((_, code))) => Err(KafkaError::AdminOp(code)),
        _ => Ok(()),
    }
}

/// The client drops the error for a topic's configs, so a denied `DescribeConfigs` looks like a missing topic.
fn failed(brokers: &Brokers, topic: &str, error: KafkaError) -> StoreError {
    let name = brokers.prefixed(topic);
    match error {
        KafkaError::AdminOp(Code::UnknownTopicOrPartition) => {
            missing(format!("this user is denied `DescribeConfigs` on the Kafka topic {name}, or it"))
        }
        _ if is_refusal(&error) => {
            StoreError::refused(Cause::within(format!("Kafka refuses any change to the configs of {name}"), error))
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
        let refused = set_all_but_refused(common(), |configs, validate_only| {
            if FORBIDDEN.iter().any(|name| configs.contains_key(*name)) {
                return Err(KafkaError::AdminOp(Code::PolicyViolation));
            }
            if !validate_only {
                stored.replace(configs.clone());
            }
            Ok(())
        });
        assert!(refused.unwrap().keys().eq(FORBIDDEN));
        assert_eq!(stored.borrow().len(), common().len() - FORBIDDEN.len());
    }

    #[test]
    fn an_operators_limits_survive_on_every_topic_but_pastes() {
        let own: Configs = [("retention.ms", "90000"), ("retention.bytes", "5000")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        let limits = |topic, seconds| {
            let configs = of_topic(topic, Duration::from_secs(seconds), own.clone());
            assert_eq!(configs["retention.ms"], "-1");
            (retention_in(&configs).map(|retention| retention.as_secs()), configs["retention.bytes"].clone())
        };
        assert_eq!(limits(Topic::Events, 60), (Some(90), "5000".into()));
        assert_eq!(limits(Topic::Events, 120), (None, "5000".into()));
        assert_eq!(limits(Topic::Pastes, 60), (None, "-1".into()));
    }
}
