//! Stores that are not as Spillway left them, or not as it needs them.

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use serde_json::json;
use spillway_domain::stores::log::Topic;

use crate::support::{Client, Deployment, ProxyMode, S3Proxy, Stack, eventually, until};

const BATCH: u64 = 50;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_flow_notes_what_retention_took_and_follows_added_partitions_and_a_recreated_topic() {
    let deployment = Deployment::on(&Stack::shared());
    deployment.run(["init"]).await;
    let (node, log) = (deployment.start(["api"]).await, deployment.stores().await.log);
    let producer = node.signed_in(&deployment.add_user("producer", "producer").await);
    let (admin, topic) = (kafka_admin(&deployment), format!("{}events", deployment.settings().kafka.prefix));

    post(&producer, "too late").await;
    let held = async || log.describe(Topic::Events).await.unwrap().held;
    // As `kafka-delete-records` would, or a limit that an operator gave the topic.
    log.trim(Topic::Events, &held().await.iter().map(|(&partition, held)| (partition, held.end)).collect())
        .await
        .unwrap();
    post(&producer, "in time").await;
    let worker = deployment.start(["worker"]).await;
    deployment.drained().await;
    let noted = deployment.sql("SELECT sum(records) AS lost FROM rejected WHERE cause LIKE '%retention%'").await;
    assert_eq!((noted, deployment.count("events").await), (json!([{ "lost": BATCH }]), BATCH));

    let added = admin.create_partitions([&NewPartitions::new(&topic, 4)], &AdminOptions::new()).await;
    added.unwrap().remove(0).unwrap();
    let mut posted = BATCH;
    until("the node writes to the new partitions", async || {
        post(&producer, "spread").await;
        posted += BATCH;
        held().await.get(&3).is_some_and(|held| !held.is_empty())
    })
    .await;
    deployment.drained().await;
    assert_eq!(deployment.count("events").await, posted);

    admin.delete_topics(&[&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    until("the topic is gone", async || log.describe(Topic::Events).await.is_err()).await;
    deployment.run(["init"]).await;
    // Until the node hears that two partitions are gone, a batch may get 503 and still land in part.
    let acknowledged = eventually("the node writes to the new topic", async || {
        let target = format!("anew {}", rand::random::<u64>());
        let events = (0..BATCH).map(|_| json!({ "kind": "visit", "target": target })).collect();
        let reply = producer.post_json("/api/v1/events", &events).await;
        (reply.status == 202).then_some(target).ok_or(reply.text())
    })
    .await;
    deployment.drained().await;
    assert_eq!(deployment.count(&format!("events WHERE target = '{acknowledged}'")).await, BATCH);
    assert_eq!(deployment.count("events WHERE target NOT LIKE 'anew %'").await, posted);
    assert_eq!(deployment.count("rejected WHERE cause LIKE '%deleted and made again%'").await, 1);
    worker.stop().await;
}

async fn post(producer: &Client, target: &str) {
    producer.post_events((0..BATCH).map(|_| json!({ "kind": "visit", "target": target }))).await;
}

fn kafka_admin(deployment: &Deployment) -> AdminClient<DefaultClientContext> {
    ClientConfig::new().set("bootstrap.servers", deployment.settings().kafka.brokers.join(",")).create().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_s3_server_that_ignores_conditional_writes_is_refused_and_given_nothing() {
    let deployment = Deployment::cluster().await;
    let proxy = S3Proxy::before(&deployment).await;
    proxy.behave(ProxyMode::IgnoresConditions);
    let careless = proxy.serving(&deployment);
    assert!(careless.refuses(["init"]).await.contains("ignores conditional writes"));

    deployment.start(["api"]).await.upload("Hello").await;
    let _worker = careless.start(["worker"]).await;
    for name in ["paste-writer", "pastes"] {
        until(&format!("{name} has failed"), async || deployment.consumer(name).await["state"] == "failed").await;
        let consumer = deployment.consumer(name).await;
        assert!(consumer["cause"].as_str().unwrap().contains("ignores conditional writes"), "{consumer}");
        assert_eq!(consumer["lag"], 1);
    }
}
