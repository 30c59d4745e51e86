//! What only Kafka can have done to it.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use spillway_domain::log::{Offsets, Polled, Topic};
use spillway_domain::time::Period;

use crate::log::{ends, read, started};
use crate::site::{PATIENCE, Site, assert_says, refusal, unique_name, until};

const WAIT: Duration = Duration::from_millis(200);

fn client(site: &Site) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", site.settings.kafka.brokers.join(",")).clone()
}

fn admin(site: &Site) -> AdminClient<DefaultClientContext> {
    client(site).create().unwrap()
}

fn events(site: &Site) -> String {
    format!("{}events", site.settings.kafka.prefix)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_recreated_topic_is_another_incarnation_with_no_progress() {
    let site = Site::with_own_topics().await;
    let log = site.init().await.log;
    log.append(Topic::Events, "old".into()).await.unwrap();
    let old = log.describe(Topic::Events).await.unwrap().incarnation;
    let mut consumer = started(&*log, Topic::Events).await;
    read(&mut *consumer, 1).await;
    consumer.commit(&ends(&*log, Topic::Events).await).await.unwrap();

    admin(&site).delete_topics(&[&events(&site)], &AdminOptions::new()).await.unwrap();
    until("the topic is gone", async || log.describe(Topic::Events).await.is_err()).await;
    assert_says(&refusal(log.describe(Topic::Events).await), "run `spillway init`");
    site.init().await;
    assert_ne!(log.describe(Topic::Events).await.unwrap().incarnation, old);
    assert_eq!(log.committed(Topic::Events, "readers").await.unwrap(), Offsets::new());

    until("the old producer appends", async || log.append(Topic::Events, "new".into()).await.is_ok()).await;
    until("the old consumer starts over", async || consumer.poll(WAIT).await == Ok(Polled::Assigned(vec![0, 1]))).await;
    consumer.start(&Offsets::new()).await.unwrap();
    assert_eq!(read(&mut *consumer, 1).await[0].payload, "new");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_added_partition_is_assigned() {
    let site = Site::with_own_topics().await;
    let log = site.init().await.log;
    let mut consumer = started(&*log, Topic::Events).await;
    admin(&site).create_partitions([&NewPartitions::new(&events(&site), 3)], &AdminOptions::new()).await.unwrap();
    until("it has all three", async || consumer.poll(WAIT).await.unwrap() == Polled::Assigned(vec![0, 1, 2])).await;
    assert_eq!(ends(&*log, Topic::Events).await.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_consumer_passes_markers_and_aborted_records() {
    let site = Site::with_own_topics().await;
    let log = site.init().await.log;
    let producer: ThreadedProducer<DefaultProducerContext> =
        client(&site).set("transactional.id", unique_name()).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for (payload, commits) in [("kept", true), ("aborted", false)] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), _>::to(&events(&site)).partition(0).payload(payload)).unwrap();
        producer.flush(PATIENCE).unwrap();
        if commits { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
    }
    let (mut consumer, mut payloads) = (started(&*log, Topic::Events).await, Vec::new());
    until("it reaches the end of both records and both markers", async || {
        let Polled::Records(batch) = consumer.poll(WAIT).await.unwrap() else { return false };
        payloads.extend(batch.records.into_iter().map(|record| record.payload));
        batch.reached.get(&0) == Some(&4)
    })
    .await;
    assert_eq!(payloads, ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn init_brings_retention_up_to_date_and_keeps_other_configs() {
    let mut site = Site::with_own_topics().await;
    site.init().await;
    site.settings.log.retention = Period::seconds(3600);
    site.init().await;
    let (admin, name) = (admin(&site), events(&site));
    let mut configs = BTreeMap::new();
    until("the topic has the new retention", async || {
        let described = admin.describe_configs([&ResourceSpecifier::Topic(&name)], &AdminOptions::new()).await;
        let entries = described.unwrap().remove(0).unwrap().entries;
        configs = entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect();
        configs["retention.ms"] == "3600000"
    })
    .await;
    assert_eq!(configs["compression.type"], "uncompressed");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn more_replicas_than_servers_are_refused() {
    let mut site = Site::with_own_topics().await;
    site.settings.kafka.replication = 9.try_into().unwrap();
    assert_says(&refusal(spillway_backends::init(&site.settings).await), "`kafka.replication`");

    let mut site = Site::shared().await;
    (site.settings.cassandra.keyspace, site.settings.cassandra.replication) = (unique_name(), 9.try_into().unwrap());
    assert_says(&refusal(spillway_backends::init(&site.settings).await), "`cassandra.replication`");
}
