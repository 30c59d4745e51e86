//! Asks for the offsets that a group has committed, without joining it. Its calls block.
//!
//! Each group gets a client that bears its name. The admin request, which needs none, is unsafe: if it times out while
//! the group's coordinator is away, librdkafka 2.16 uses freed memory once a coordinator is found, and aborts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::Checkpoints;

use super::brokers::{Brokers, ErrorContext};
use super::commit_metadata;
use super::ffi::TopicDescription;
use super::leader_watch::RenewedClient;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// A node asks about four groups.
const MAX_CLIENTS: usize = 8;
/// These clients fetch no record.
const FETCH_BYTES: usize = 16 << 10;

pub struct GroupOffsets {
    brokers: Arc<Brokers>,
    clients: BTreeMap<String, RenewedClient<BaseConsumer<ErrorContext>>>,
}

impl GroupOffsets {
    pub fn new(brokers: Arc<Brokers>) -> Self {
        Self { brokers, clients: BTreeMap::new() }
    }

    /// Those of this incarnation of the topic.
    pub fn committed(&mut self, topic: &str, described: &TopicDescription, group: &str) -> StoreResult<Checkpoints> {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&self.brokers.prefixed(topic), 0, described.partitions - 1);
        let found = self.client(group).and_then(|client| client.committed_offsets(partitions, REQUEST_TIMEOUT));
        self.drain_events();
        let checkpoints = found.and_then(|found| {
            let mut checkpoints = Checkpoints::new();
            for entry in found.elements() {
                entry.error()?;
                let rdkafka::Offset::Offset(offset) = entry.offset() else { continue };
                let checkpoint = commit_metadata::parse(&described.id, offset, entry.metadata().as_bytes());
                checkpoints.extend(checkpoint.map(|checkpoint| (entry.partition(), checkpoint)));
            }
            Ok(checkpoints)
        });
        checkpoints.map_err(|error| self.brokers.failed(topic, error))
    }

    /// Errors queue up in a client until it is polled.
    pub fn drain_events(&mut self) {
        for client in self.clients.values().filter_map(RenewedClient::get) {
            while client.poll(Duration::ZERO).is_some() {}
        }
    }

    fn client(&mut self, group: &str) -> KafkaResult<&BaseConsumer<ErrorContext>> {
        if !self.clients.contains_key(group) && self.clients.len() >= MAX_CLIENTS {
            self.clients.pop_first();
        }
        self.clients.entry(group.to_owned()).or_default().get_or_make(&self.brokers.leaders, || {
            self.brokers.consumer_config(group, FETCH_BYTES).create_with_context(ErrorContext(self.brokers.clone()))
        })
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::{MockCluster, MockCoordinator};
    use spillway_domain::settings;

    use super::*;

    #[test]
    fn a_coordinator_that_comes_back_after_a_timeout_is_asked_again() {
        let cluster = MockCluster::new(2).unwrap();
        cluster.create_topic("pastes", 1, 1).unwrap();
        cluster.coordinator(MockCoordinator::Group("readers".into()), 2).unwrap();
        cluster.broker_down(2).unwrap();
        let brokers = cluster.bootstrap_servers().split(',').map(Into::into).collect();
        let brokers = Brokers::new(&settings::Kafka { brokers, ..Default::default() }, None).unwrap();
        let mut offsets = GroupOffsets::new(Arc::new(brokers));
        let topic = TopicDescription { id: "id".into(), partitions: 1, replicas: Vec::new(), leaders: Vec::new() };

        offsets.committed("pastes", &topic, "readers").unwrap_err();
        cluster.broker_up(2).unwrap();
        assert!(offsets.committed("pastes", &topic, "readers").unwrap().is_empty());
    }
}
