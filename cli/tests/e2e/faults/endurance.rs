//! Trials that grow with the plan: kills, outages, and an S3 that fails three requests in ten.

use std::time::Duration;

use rand::prelude::*;
use serde_json::Value;
use spillway_domain::stores::log::Topic;
use tokio::time::sleep;

use super::harness::Trial;
use crate::support::{Deployment, Fault, Process, ProxyMode, S3Proxy, Stack, until};

on_both_profiles!(kills_at_seeded_moments_lose_and_repeat_nothing);

async fn kills_at_seeded_moments_lose_and_repeat_nothing(deployment: Deployment) {
    let mut trial = Trial::begin(&deployment).await;
    let services: &[&str] = if deployment.is_cluster() { &["api", "worker", "worker"] } else { &["up"] };
    let mut processes = Vec::new();
    for service in services {
        processes.push(trial.start(service).await);
    }
    trial.visit(&processes[0]);

    let round = trial.plan.round;
    let mut persisted_at_last_kill = 0;
    for _ in 0..trial.plan.kills {
        // A worker that is still waiting for its partitions has nothing to lose.
        let is_at_work = async || {
            let persisted = persisted(&trial).await;
            persisted > persisted_at_last_kill || persisted >= trial.acknowledged()
        };
        until("the workers are at work again", is_at_work).await;

        let (start, victim) = (trial.acknowledged(), trial.rng.random_range(0..services.len()));
        trial.allow(round);
        let (moment, delay) = (trial.rng.random_range(1..round), trial.rng.random_range(0..10_000));
        trial.reach(start + moment).await;
        sleep(Duration::from_micros(delay)).await;
        if victim == 0 {
            trial.leave();
        }
        trial.kill([processes.remove(victim)]).await;
        if services[victim] != "api" {
            persisted_at_last_kill = persisted(&trial).await;
        }
        processes.insert(victim, trial.start(services[victim]).await);
        trial.visit(&processes[0]);
        trial.reach(start + round).await;
    }
    trial.end(processes).await;
}

/// How many records the paste writer has finished.
async fn persisted(trial: &Trial) -> usize {
    trial.stores.log.committed(Topic::Pastes, "paste-writer").await.unwrap().values().map(|it| it.offset).sum::<i64>()
        as usize
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_cluster_outlives_a_stalled_worker_a_killed_one_and_the_loss_of_each_store() {
    let stack = Stack::own().await;
    let deployment = Deployment::on(&stack);
    deployment.run(["init"]).await;
    let trial = Trial::begin(&deployment).await;
    let (deployment, plan) = (&trial.deployment, trial.plan);
    let [node, mut stalled, killed] = start_node_and_two_workers(&trial, deployment).await;
    let stored = node.upload("stored before the outages").await;
    trial.upload(plan.round).await;
    deployment.drained().await;

    in_mid_round(&trial).await;
    stalled.signal("STOP");
    tokio::join!(trial.upload_over(plan.stall, plan.round), trial.status_names_process(stalled.id()));
    deployment.drained().await;
    in_mid_round(&trial).await;
    stalled.signal("CONT");
    trial.upload(plan.round).await;

    in_mid_round(&trial).await;
    trial.kill([killed]).await;
    let successor = trial.start("worker").await;
    deployment.status_clears().await;

    in_mid_round(&trial).await;
    stack.kill("s3").await;
    status_shows_down(deployment, "blobs", "S3 is unavailable").await;
    let latecomer = deployment.start(["api"]).await;
    trial.upload_over(plan.s3_outage, plan.round).await;
    assert_eq!(latecomer.read(&node.upload("while S3 is away").await.key).await, "while S3 is away");
    stack.restore().await;
    deployment.status_clears().await;

    in_mid_round(&trial).await;
    stack.kill("kafka").await;
    status_shows_down(deployment, "log", "Kafka is unavailable").await;
    assert_eq!(latecomer.read(&stored.key).await, "stored before the outages");
    node.post("/", "while Kafka is away").await.expect(503);
    stack.restore().await;
    deployment.status_clears().await;
    node.logs("a store is back").await;

    in_mid_round(&trial).await;
    stack.kill("cassandra").await;
    status_shows_down(deployment, "index", "Cassandra is unavailable").await;
    node.get(&format!("/raw/{}", stored.key)).await.expect(503);
    node.get("/readyz").await.expect(503);
    stack.restore().await;

    trial.upload(plan.round).await;
    trial.end([node, latecomer, stalled, successor]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_cluster_loses_and_repeats_nothing_behind_a_flaky_s3() {
    let trial = Trial::begin(&Deployment::cluster().await).await;
    let proxy = S3Proxy::before(&trial.deployment).await;
    proxy.behave(ProxyMode::Flaky { seed: trial.plan.seed });
    let processes = start_node_and_two_workers(&trial, &proxy.serving(&trial.deployment)).await;
    // Each round ends in commits, which are what an unknown outcome could repeat.
    for _ in 0..trial.plan.kills.min(10) {
        trial.poison().await;
        trial.upload(trial.plan.round).await;
        until("the pastes are stored", async || persisted(&trial).await >= trial.acknowledged()).await;
    }
    trial.deployment.status_names("S3 fails some requests").await;
    proxy.behave(ProxyMode::Faithful);
    trial.end(processes).await;
    for fault in [Fault::ResetBefore, Fault::ResetAfter, Fault::Unavailable, Fault::Throttled] {
        println!("{fault:?}: {} requests", proxy.count(fault));
        assert!(proxy.count(fault) > 0);
    }
}

async fn status_shows_down(deployment: &Deployment, store: &str, cause: &str) {
    let status = deployment.status_names(cause).await;
    assert_eq!(Deployment::store(&status, store)["state"], "down", "{status:#}");
    let is_running = |consumer: &&Value| consumer["state"] == "running";
    assert_eq!(status["consumers"].as_array().unwrap().iter().find(is_running), None);
}

async fn start_node_and_two_workers(trial: &Trial, deployment: &Deployment) -> [Process; 3] {
    let (node, one, other) =
        tokio::join!(deployment.start(["api"]), deployment.start(["worker"]), deployment.start(["worker"]));
    trial.visit(&node);
    [node, one, other]
}

/// Returns while uploads are under way, so that the next fault meets them.
async fn in_mid_round(trial: &Trial) {
    trial.allow(trial.plan.round);
    trial.reach(trial.acknowledged() + trial.plan.round / 2).await;
}
