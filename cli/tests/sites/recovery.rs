//! Waits for the workers to go on after a fault, and for the stores to have all their copies again.

use std::time::Duration;

use anyhow::ensure;
use futures::future::join_all;
use jiff::Timestamp;
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use scylla::statement::{Consistency, Statement};
use spillway_domain::stores::log::{Log, PASTE_WRITER_GROUP, Topic, flow_group};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use crate::network::SITES;
use crate::support::{Deployment, cassandra, eventually};

/// A record that came this long after a fault cannot have been stored by a worker that the fault hit.
const AFTER_FAULT: Duration = Duration::from_secs(3);
const METADATA_TIMEOUT: Duration = Duration::from_secs(5);
/// The driver picks a coordinator at random, and each must see all the others.
const READS_OF_ALL_COPIES: usize = 20;

/// How long after the fault each consumer had stored, in every partition, a record from after it or all that there is.
pub async fn workers_go_on(log: &dyn Log) -> Duration {
    let (fault_at, after_fault) = (Instant::now(), Timestamp::now() + AFTER_FAULT);
    sleep(2 * AFTER_FAULT).await;
    let flows = Topic::OWN.map(|topic| (topic, flow_group(topic.name())));
    let goes_on = async |(topic, group): (Topic, String)| {
        eventually(&format!("{group} goes on"), async || {
            let (state, stored) = tokio::try_join!(log.describe(topic), log.committed(topic, &group))?;
            for (partition, held) in state.held {
                let (offset, last_at) = stored.get(&partition).map_or((0, None), |it| (it.offset, it.last_record_at));
                ensure!(offset >= held.end || last_at > Some(after_fault), "it lags in partition {partition}");
            }
            Ok(())
        })
        .await;
    };
    join_all(flows.into_iter().chain([(Topic::Pastes, PASTE_WRITER_GROUP.to_owned())]).map(goes_on)).await;
    fault_at.elapsed()
}

/// Returns once every server is up and in sync. Until then, the loss of another site would leave no quorum.
pub async fn stores_are_whole(install: &Deployment) {
    let settings = install.settings();
    let kafka: BaseConsumer =
        ClientConfig::new().set("bootstrap.servers", settings.kafka.brokers.join(",")).create().unwrap();
    eventually("every partition's replicas are in sync", async || {
        let metadata = block_in_place(|| kafka.fetch_metadata(None, METADATA_TIMEOUT)).map_err(|it| it.to_string())?;
        if metadata.brokers().len() < SITES.len() {
            return Err("a broker is missing".into());
        }
        let mut topics = metadata.topics().iter();
        let behind = topics.find(|topic| topic.partitions().iter().any(|it| it.isr().len() < it.replicas().len()));
        behind.map_or(Ok(()), |topic| Err(format!("{} is not", topic.name())))
    })
    .await;

    // Cassandra keeps three copies of this table from its start.
    let mut read = Statement::new("SELECT * FROM system_distributed.view_build_status");
    read.set_consistency(Consistency::All);
    eventually("every Cassandra node answers", async || {
        let session = cassandra(&settings.cassandra).await;
        for _ in 0..READS_OF_ALL_COPIES {
            session.query_unpaged(read.clone(), ()).await.map_err(|error| error.to_string())?;
        }
        Ok::<_, String>(())
    })
    .await;
}
