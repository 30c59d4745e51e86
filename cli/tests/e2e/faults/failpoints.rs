//! Crashes and stalls at exact steps, and the fence taken out. Only a debug build has failpoints.

use rand::prelude::*;
use spillway_domain::runtime::failpoint::{self, Failpoint};

use super::erasing::Secret;
use super::harness::{Finding, Trial};
use crate::support::{Contents, Deployment, Process, until};

on_both_profiles!(a_crash_at_every_failpoint_loses_and_repeats_nothing);

async fn a_crash_at_every_failpoint_loses_and_repeats_nothing(deployment: Deployment) {
    let mut trial = Trial::begin(&deployment).await;
    let node = trial.deployment.start(["api"]).await;
    for point in Failpoint::ALL.iter().map(|point| point.name()) {
        let (service, last_visit): (&[&str], _) = match point.split_once('.').unwrap() {
            ("write", "files_stored") | ("edit", _) => (&["api"], 1),
            ("write" | "remove", _) => (&["api"], 2),
            ("persist", "indexed") => (&["worker", "--only", "paste-writer"], 3),
            ("persist", _) => (&["worker", "--only", "paste-writer"], 1),
            ("commit", _) => (&["worker", "--only", "events,pastes"], 1),
            ("erase", _) => (&["worker", "--only", "sweeper"], 1),
            // The scenarios of the lake and of backups crash these.
            ("rollup" | "compact" | "snapshot" | "replay" | "repair" | "forget", _) => continue,
            ("backup", _) => continue,
            _ => panic!("no service is known to reach {point}"),
        };
        let plan = format!("{point}=crash@{}", trial.rng.random_range(1..=last_visit));
        // A worker meets a backlog. More uploads while it starts would only lengthen its batch.
        trial.visit(&node);
        trial.upload(trial.plan.clients).await;
        trial.poison().await;
        if point == Failpoint::EraseMarked.name() {
            node.upload_with("expires=1ms", "expired").await;
        } else if point == Failpoint::ErasePack.name() {
            let paste = node.upload("deleted").await;
            let writer = deployment.start(["worker", "--only", "paste-writer"]).await;
            let key = deployment.stored_key(&paste.key).await;
            until("it is in a pack", async || Contents::packed_keys(&deployment).await.contains(&key)).await;
            writer.stop().await;
            node.delete(&paste).await.expect(204);
        }
        let mut doomed = trial.deployment.command(service).env(failpoint::VARIABLE, plan).start().await;
        let is_node = service == ["api"];
        if is_node {
            trial.visit(&doomed);
        }
        let has_crashed = async || {
            trial.allow(if is_node { trial.plan.clients } else { 0 });
            doomed.has_ended()
        };
        until(&format!("it crashes at {point}"), has_crashed).await;
        trial.leave();
        assert!(doomed.log().contains(&format!("reached failpoint {point}")));
        trial.status_names_process(doomed.id()).await;
    }
    let (successor, worker) = tokio::join!(trial.start("api"), trial.start("worker"));
    trial.end([node, successor, worker]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_worker_that_wakes_from_a_stall_repeats_no_commit_and_undoes_no_erasure() {
    let trial = Trial::begin(&Deployment::cluster().await).await;
    let deployment = &trial.deployment;
    let node = deployment.start(["api"]).await;
    let secret = Secret::upload(&node, "deleted", "").await;
    let mut writer = stalled_at(deployment, Failpoint::PersistChecked, "paste-writer").await;
    trial.visit(&node);
    trial.upload(trial.plan.round).await;
    let mut committer = stalled_at(deployment, Failpoint::CommitFenceChecked, "pastes").await;
    trial.status_names_process(writer.id()).await;
    trial.status_names_process(committer.id()).await;

    node.delete(&secret.paste).await.expect(204);
    deployment.run(["maintain"]).await;
    writer.signal("CONT");
    committer.signal("CONT");
    // Only these two can store the next pastes, so by then they have done with their stale ones.
    let other_flows = deployment.start(["worker", "--only", "events,logs,visits"]).await;
    trial.upload(trial.plan.round).await;
    trial.leave();
    deployment.drained().await;
    assert_eq!(secret.traces(&Contents::of(deployment).await), [""; 0]);
    trial.end([node, writer, committer, other_flows]).await;
}

async fn stalled_at(deployment: &Deployment, point: Failpoint, only: &str) -> Process {
    let command = deployment.command(["worker", "--only", only]);
    let worker = command.env(failpoint::VARIABLE, format!("{}=stall", point.name())).spawn();
    until("the worker stalls", async || worker.is_stalled()).await;
    worker
}

#[tokio::test(flavor = "multi_thread")]
async fn the_fence_keeps_two_workers_with_one_partition_from_repeating_rows() {
    let (trial, processes) = two_owners_of_each_partition("").await;
    let is_fenced = |process: &Process| process.log().contains("the batch is stale");
    upload_until(&trial, "one is fenced", || processes.iter().any(is_fenced)).await;
    trial.end(processes).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_fence_the_sql_reader_and_the_audit_both_report_duplicates() {
    let (trial, processes) = two_owners_of_each_partition("unfenced").await;
    upload_until(&trial, "the SQL reader objects", || !trial.findings().is_empty()).await;

    let findings = trial.audit(processes).await;
    let reports = |words| findings.iter().any(|it| matches!(it, Finding::Duplicated(text) if text.contains(words)));
    assert!(reports("SQL saw") && reports("2 times in SELECT"), "{findings:#?}");
}

/// What a stall brings about for a moment on a cluster, made to last: the embedded log's locks are taken away.
async fn two_owners_of_each_partition(switch: &str) -> (Trial, [Process; 3]) {
    let trial = Trial::begin(&Deployment::embedded()).await;
    let start_worker = || trial.deployment.command(["worker"]).env(failpoint::VARIABLE, switch).spawn();
    let (first, node) = (start_worker(), trial.deployment.start(["api"]).await);
    trial.visit(&node);
    trial.upload(trial.plan.round).await;
    trial.deployment.drained().await;
    for lock in std::fs::read_dir(trial.deployment.settings().data_dir.join("log/locks")).unwrap() {
        std::fs::remove_file(lock.unwrap().path()).unwrap();
    }
    let second = start_worker();
    (trial, [node, first, second])
}

async fn upload_until(trial: &Trial, what: &str, holds: impl Fn() -> bool) {
    until(what, async || {
        trial.upload(trial.plan.clients).await;
        holds()
    })
    .await;
}
