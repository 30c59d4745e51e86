//! What `spillway up` costs while nothing arrives.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use crate::report::{self, Report, over};
use crate::support::Deployment;
use crate::usage::{anonymous_mib, cpu_seconds, resident_mib};

/// Upkeep comes round each minute: twice to deal with the one paste and its read, and once more while we watch.
const SETTLING: Duration = Duration::from_secs(140);
const WATCHED: Duration = Duration::from_secs(70);

struct Round {
    resident_mib: f64,
    anonymous_mib: f64,
    percent_of_core: f64,
    commits: usize,
}

pub async fn run(report: &Report) {
    let rounds = join_all(report::rounds().map(|_| round())).await;
    report.at_most("Idle: MiB resident", over(&rounds, |it| it.resident_mib), 100.0);
    report.figure("Of those, not pages of the program's file", over(&rounds, |it| it.anonymous_mib), "MiB");
    report.at_most("Idle: percent of a core", over(&rounds, |it| it.percent_of_core), 1.0);
    report.at_most("Idle: commits to the lake", rounds.iter().map(|it| it.commits).sum::<usize>() as f64, 0.0);
}

async fn round() -> Round {
    let deployment = Deployment::embedded();
    let node = deployment.start(["up"]).await;
    node.read(&node.upload("Hello").await.key).await;
    sleep(SETTLING).await;

    let (cpu_before, commits_before) = (cpu_seconds(node.id()), commits(&deployment));
    sleep(WATCHED).await;
    let round = Round {
        resident_mib: resident_mib(node.id()),
        anonymous_mib: anonymous_mib(node.id()),
        percent_of_core: (cpu_seconds(node.id()) - cpu_before) / WATCHED.as_secs_f64() * 100.0,
        commits: commits(&deployment) - commits_before,
    };
    assert_eq!(deployment.count("events").await, 1);
    round
}

fn commits(deployment: &Deployment) -> usize {
    let tables = std::fs::read_dir(deployment.settings().data_dir.join("lake")).unwrap();
    tables.filter_map(|table| table.unwrap().path().join("_delta_log").read_dir().ok()).flatten().count()
}
