//! What only Kafka can have done to it.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, NewPartitions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use spillway_domain::stores::log::{Offsets, Polled, Topic};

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
    consumer
        .commit(&log.checkpoints_at(Topic::Events, &ends(&*log, Topic::Events).await).await.unwrap())
        .await
        .unwrap();

    admin(&site).delete_topics(&[&events(&site)], &AdminOptions::new()).await.unwrap();
    until("the topic is gone", async || log.describe(Topic::Events).await.is_err()).await;
    assert_says(&refusal(log.describe(Topic::Events).await), "run `spillway init`");
    site.init().await;
    assert_ne!(log.describe(Topic::Events).await.unwrap().incarnation, old);
    assert!(log.committed(Topic::Events, "readers").await.unwrap().is_empty());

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
async fn init_turns_off_what_loses_records_and_keeps_a_longer_retention() {
    let (site, day) = (Site::with_own_topics().await, Duration::from_secs(24 * 60 * 60));
    let log = site.init().await.log;
    let (admin, name) = (admin(&site), events(&site));
    let configs = async || -> BTreeMap<String, String> {
        let described = admin.describe_configs([&ResourceSpecifier::Topic(&name)], &AdminOptions::new()).await;
        let entries = described.unwrap().remove(0).unwrap().entries;
        entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect()
    };
    for (retention, stays) in [(7 * day, false), (30 * day, true)] {
        let millis = retention.as_millis().to_string();
        let change = (AlterConfig::new(ResourceSpecifier::Topic(&name)).set("retention.ms", &millis))
            .set("unclean.leader.election.enable", "true")
            .set("compression.type", "zstd");
        admin.alter_configs([&change], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
        until("the operator's change holds", async || configs().await["retention.ms"] == millis).await;

        site.init().await;
        until("init's change holds", async || configs().await["unclean.leader.election.enable"] == "false").await;
        let configs = configs().await;
        assert_eq!(configs["retention.ms"], "-1");
        assert_eq!(configs["compression.type"], "zstd");
        assert_eq!(log.own_retention(Topic::Events).await.unwrap(), stays.then_some(retention));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn more_replicas_than_servers_are_refused() {
    let mut site = Site::with_own_topics().await;
    site.settings.kafka.replication = 9.try_into().ok();
    assert_says(&refusal(spillway_backends::init(&site.settings).await), "`kafka.replication`");

    let mut site = Site::shared().await;
    (site.settings.cassandra.keyspace, site.settings.cassandra.replication) = (unique_name(), 9.try_into().ok());
    assert_says(&refusal(spillway_backends::init(&site.settings).await), "`cassandra.replication`");
}
