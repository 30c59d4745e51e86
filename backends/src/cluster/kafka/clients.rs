//! A process's Kafka clients: the producer, and a pool of readers for each kind of call.

use std::sync::Arc;

use spillway_domain::StoreResult;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::{Checkpoints, Topic};

use super::brokers::Brokers;
use super::client_pool::ClientPool;
use super::group_offsets::GroupOffsets;
use super::producer::Appender;
use super::racks::best_partitions;
use super::reader::{Prefetch, Reader};
use super::topics::STAMP_TOPIC;
use crate::cluster::error::in_use;

/// Fetches by position have threads of their own, so that a burst of fetches delays no lake commit.
const FETCH_THREADS: usize = 4;
const METADATA_THREADS: usize = 2;
/// For readiness and leases of keys, which must not wait behind requests for a partition that has no leader.
const PROBE_THREADS: usize = 2;
const SCAN_THREADS: usize = 2;

pub struct KafkaClients {
    pub brokers: Arc<Brokers>,
    pub appender: Appender,
    pub fetches: ClientPool<Reader>,
    pub metadata: ClientPool<Reader>,
    pub probes: ClientPool<Reader>,
    pub scans: ClientPool<Reader>,
    groups: ClientPool<GroupOffsets>,
}

impl KafkaClients {
    /// Connects to nothing: each client is made when it is first needed.
    pub fn new(settings: &Settings) -> StoreResult<Self> {
        Self::of(Brokers::new(&settings.kafka, settings.site.clone())?)
    }

    pub fn of(brokers: Brokers) -> StoreResult<Self> {
        let brokers = Arc::new(brokers);
        let readers = |count, prefetch| {
            ClientPool::start(
                &brokers,
                (0..count).map(|_| Reader::new(brokers.clone(), prefetch)),
                Reader::drain_events,
            )
        };
        Ok(Self {
            appender: Appender::new(brokers.clone()),
            fetches: readers(FETCH_THREADS, Prefetch::ONE_RECORD)?,
            metadata: readers(METADATA_THREADS, Prefetch::ONE_RECORD)?,
            probes: readers(PROBE_THREADS, Prefetch::ONE_RECORD)?,
            scans: readers(SCAN_THREADS, Prefetch::RANGE)?,
            groups: ClientPool::start(&brokers, [GroupOffsets::new(brokers.clone())], GroupOffsets::drain_events)?,
            brokers,
        })
    }

    pub async fn check_appendable(&self, topic: &'static str) -> StoreResult<()> {
        let leaders = self.probes.call(move |reader| reader.leaders(topic)).await?;
        let best = best_partitions(&leaders);
        if best.is_empty() {
            let name = self.brokers.prefixed(topic);
            return Err(self.brokers.unavailable(format!("no partition of {name} has a leader")));
        }
        self.appender.restrict_partitions(topic, (best.len() < leaders.len()).then_some(best));
        Ok(())
    }

    pub async fn committed(&self, topic: &'static str, group: &str) -> StoreResult<Checkpoints> {
        let group = group.to_owned();
        let described = self.metadata.call(move |reader| reader.describe_topic(topic)).await?;
        self.groups.call(move |groups| groups.committed(topic, &described, &group)).await
    }

    /// Refuses topics that have a stamp, or that an install has used without one.
    pub async fn check_unused(&self) -> StoreResult<()> {
        let check = |reader: &mut Reader| {
            for topic in Topic::OWN.map(Topic::name).into_iter().chain([STAMP_TOPIC]) {
                if reader.exists(topic)? && reader.describe(topic)?.held.values().any(|held| held.end > 0) {
                    let place = format!("the Kafka topic {}", reader.brokers.prefixed(topic));
                    return Err(in_use(place, "give it a `kafka.prefix` of its own"));
                }
            }
            Ok(())
        };
        self.metadata.call(check).await
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;

    use super::*;

    /// A single broker leads every partition, so this takes librdkafka's mock of a cluster.
    #[tokio::test]
    async fn a_topic_takes_records_until_its_last_partition_loses_its_leader() {
        let brokers = MockCluster::new(1).unwrap();
        brokers.create_topic("pastes", 4, 1).unwrap();
        let mut settings = Settings::default();
        settings.kafka.brokers = vec![brokers.bootstrap_servers()];
        let clients = KafkaClients::new(&settings).unwrap();

        (0..3).for_each(|partition| brokers.partition_leader("pastes", partition, None).unwrap());
        clients.check_appendable("pastes").await.unwrap();
        for _ in 0..20 {
            assert_eq!(clients.appender.append("pastes", "text".into()).await.unwrap().partition, 3);
        }

        brokers.partition_leader("pastes", 3, None).unwrap();
        let outage = clients.check_appendable("pastes").await.unwrap_err().to_string();
        assert!(outage.contains("no partition of pastes has a leader"), "{outage}");
    }
}
