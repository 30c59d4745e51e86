//! What only Kafka can have done to it.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::FutureExt;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, NewPartitions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use spillway_domain::stores::log::{Offsets, Polled, Topic};

use crate::assertions::{TIMEOUT, assert_says, refusal, wait_until};
use crate::fixtures::unique_name;
use crate::install::TestInstall;
use crate::log::{end_offsets, read, start_consumer};

const WAIT: Duration = Duration::from_millis(200);

fn client(install: &TestInstall) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", install.settings.kafka.brokers.join(",")).clone()
}

fn admin(install: &TestInstall) -> AdminClient<DefaultClientContext> {
    client(install).create().unwrap()
}

fn events(install: &TestInstall) -> String {
    format!("{}events", install.settings.kafka.prefix)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_recreated_topic_is_another_incarnation_with_no_progress() {
    let install = TestInstall::with_own_topics().await;
    let log = install.init().await.log;
    log.append(Topic::Events, "old".into()).await.unwrap();
    let old = log.describe(Topic::Events).await.unwrap().incarnation;
    let mut consumer = start_consumer(&*log, Topic::Events).await;
    read(&mut *consumer, 1).await;
    consumer
        .commit(&log.checkpoints_at(Topic::Events, &end_offsets(&*log, Topic::Events).await).await.unwrap())
        .await
        .unwrap();

    admin(&install).delete_topics(&[&events(&install)], &AdminOptions::new()).await.unwrap();
    wait_until("the topic is gone", async || log.describe(Topic::Events).await.is_err()).await;
    assert_says(&refusal(log.describe(Topic::Events).await), "run `spillway init`");
    install.init().await;
    assert_ne!(log.describe(Topic::Events).await.unwrap().incarnation, old);
    assert!(log.committed(Topic::Events, "readers").await.unwrap().is_empty());

    wait_until("the old producer appends", async || log.append(Topic::Events, "new".into()).await.is_ok()).await;
    wait_until("the old consumer starts over", async || consumer.poll(WAIT).await == Ok(Polled::Assigned(vec![0, 1])))
        .await;
    consumer.start(&Offsets::new()).await.unwrap();
    assert_eq!(read(&mut *consumer, 1).await[0].payload, "new");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_added_partition_is_assigned() {
    let install = TestInstall::with_own_topics().await;
    let log = install.init().await.log;
    let mut consumer = start_consumer(&*log, Topic::Events).await;
    admin(&install).create_partitions([&NewPartitions::new(&events(&install), 3)], &AdminOptions::new()).await.unwrap();
    wait_until("it has all three", async || consumer.poll(WAIT).await.unwrap() == Polled::Assigned(vec![0, 1, 2]))
        .await;
    assert_eq!(end_offsets(&*log, Topic::Events).await.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn no_commit_is_sent_for_partitions_that_a_rebalance_has_taken() {
    let install = TestInstall::with_own_topics().await;
    let log = install.init().await.log;
    let mut first = start_consumer(&*log, Topic::Events).await;
    let read = log.checkpoints_at(Topic::Events, &end_offsets(&*log, Topic::Events).await).await.unwrap();
    first.commit(&read).await.unwrap();

    let mut second = log.subscribe(Topic::Events, "readers").await.unwrap();
    wait_until("the commit is held back", async || {
        second.poll(Duration::ZERO).await.unwrap();
        // A poll that is cancelled serves the rebalance, and does not tell its caller.
        drop(first.poll(WAIT).now_or_never());
        first.commit(&read).await.is_err_and(|error| error.to_string().contains("partitions have changed"))
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_consumer_passes_markers_and_aborted_records() {
    let install = TestInstall::with_own_topics().await;
    let log = install.init().await.log;
    let producer: ThreadedProducer<DefaultProducerContext> =
        client(&install).set("transactional.id", unique_name()).create().unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    for (payload, commits) in [("kept", true), ("aborted", false)] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), _>::to(&events(&install)).partition(0).payload(payload)).unwrap();
        producer.flush(TIMEOUT).unwrap();
        if commits { producer.commit_transaction(TIMEOUT) } else { producer.abort_transaction(TIMEOUT) }.unwrap();
    }
    let (mut consumer, mut payloads) = (start_consumer(&*log, Topic::Events).await, Vec::new());
    wait_until("it reaches the end of both records and both markers", async || {
        let Polled::Records(batch) = consumer.poll(WAIT).await.unwrap() else { return false };
        payloads.extend(batch.records.into_iter().map(|record| record.payload));
        batch.reached.get(&0) == Some(&4)
    })
    .await;
    assert_eq!(payloads, ["kept"]);
    assert_eq!(log.scan(Topic::Events, 0, 1..4).next().await, Ok(None));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn init_turns_off_what_loses_records_and_keeps_a_longer_retention() {
    let (install, day) = (TestInstall::with_own_topics().await, Duration::from_secs(24 * 60 * 60));
    let log = install.init().await.log;
    let (admin, name) = (admin(&install), events(&install));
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
        wait_until("the operator's change holds", async || configs().await["retention.ms"] == millis).await;

        install.init().await;
        wait_until("init's change holds", async || configs().await["unclean.leader.election.enable"] == "false").await;
        let configs = configs().await;
        assert_eq!(configs["retention.ms"], "-1");
        assert_eq!(configs["compression.type"], "zstd");
        assert_eq!(log.own_retention(Topic::Events).await.unwrap(), stays.then_some(retention));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn more_replicas_than_servers_are_refused() {
    let mut install = TestInstall::with_own_topics().await;
    install.settings.kafka.replication = 9.try_into().ok();
    assert_says(&refusal(spillway_backends::init(&install.settings).await), "`kafka.replication`");

    let mut install = TestInstall::shared().await;
    (install.settings.cassandra.keyspace, install.settings.cassandra.replication) = (unique_name(), 9.try_into().ok());
    assert_says(&refusal(spillway_backends::init(&install.settings).await), "`cassandra.replication`");
}
