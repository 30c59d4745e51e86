//! An install moves from one machine to a cluster, under load; and how a backup and a restore grow with the pastes.

use std::time::{Duration, Instant};

use spillway_domain::stores::log::Topic;
use spillway_domain::time;

use crate::pastes::{self, READS};
use crate::report::{Report, over, rounds};
use crate::support::{Deployment, PATIENCE, Process, Stack, Traffic};
use crate::synthetic::Synthetic;

const PASTES: usize = 100_000;
const EVENTS: u64 = 10_000_000;
const EVENTS_AT_ONCE: u64 = 10_000;
const GROWTH: usize = 10;
/// Between one client's requests.
const PACE: Duration = Duration::from_millis(10);
const STEPS: [&str; 3] = ["A backup of one machine", "Its restore into a cluster", "A backup of that cluster"];

struct Cost {
    seconds: f64,
    peak_mib: f64,
}

pub async fn run(report: &Report) {
    let (small, large) = (with_pastes(PASTES / GROWTH).await, with_pastes(PASTES).await);
    let mut costs = Vec::new();
    for _ in rounds() {
        costs.push((there_and_back(&small.0).await, there_and_back(&large.0).await));
    }
    for (step, what) in STEPS.into_iter().enumerate() {
        report.figure(&format!("{what}, with {PASTES} pastes"), over(&costs, |(_, large)| large[step].seconds), "s");
        report.figure("Its peak memory", over(&costs, |(_, large)| large[step].peak_mib), "MiB");
        let times = over(&costs, |(small, large)| large[step].seconds / small[step].seconds);
        report.at_most("Its time over that for a tenth of the pastes", times, 12.0);
        let peaks = over(&costs, |(small, large)| large[step].peak_mib / small[step].peak_mib);
        report.at_most("Its memory over that for a tenth of the pastes", peaks, 1.5);
    }
    move_under_load(report, large).await;
}

/// Also returns each paste's key and text.
async fn with_pastes(count: usize) -> (Deployment, Vec<(String, String)>) {
    let deployment = Deployment::embedded();
    let node = deployment.start(["up"]).await;
    let keys = pastes::fill(count, async |text| node.upload_with("visibility=public", text).await.key).await;
    deployment.drained().await;
    node.stop().await;
    deployment.run(["maintain"]).await;
    (deployment, keys.into_iter().zip((0..).map(pastes::text)).collect())
}

/// Each of [`STEPS`].
async fn there_and_back(deployment: &Deployment) -> [Cost; 3] {
    let cluster = Deployment::on(&Stack::shared());
    let [there, back] = ["there", "back"].map(|name| cluster.path(name).display().to_string());
    [
        cost(deployment, "backup", &there).await,
        cost(&cluster, "restore", &there).await,
        cost(&cluster, "backup", &back).await,
    ]
}

async fn cost(deployment: &Deployment, command: &str, folder: &str) -> Cost {
    let began = Instant::now();
    let outcome = deployment.command([command, folder]).behind(&["time", "--format=%M"]).finish().await;
    assert!(outcome.status.success(), "{}", outcome.stderr);
    let kib: f64 = outcome.stderr.lines().last().unwrap().parse().unwrap();
    Cost { seconds: began.elapsed().as_secs_f64(), peak_mib: kib / 1024.0 }
}

/// Every event is within the window of retries, so all are carried.
async fn move_under_load(report: &Report, (old, pastes): (Deployment, Vec<(String, String)>)) {
    let with_defaults = |it: Deployment| it.with("lake.commit_every", "10s").with("writer.pack_every", "1s");
    let (old, new) = (with_defaults(old), with_defaults(Deployment::on(&Stack::shared()).with("kafka.partitions", 4)));
    let key = old.add_user("shop", "producer").await;
    let node = with_events(&old).await;
    let (reads_before, traffic) = (old.count(READS).await, Traffic::new(&node, &key, PACE, pastes));
    let moving = async {
        let folder = old.path("backup").display().to_string();
        let first = [cost(&old, "backup", &folder).await, cost(&new, "restore", &folder).await];
        (first, traffic.follow_move(&old, node, &new).await)
    };
    let began = Instant::now();
    let ([backup, restore], node) = traffic.during(moving).await;
    report.figure(&format!("A move of {PASTES} pastes and {EVENTS} events"), began.elapsed().as_secs_f64(), "s");
    for (what, Cost { seconds, peak_mib }) in [("backup", backup), ("restore", restore)] {
        report.figure(&format!("Its first {what}"), seconds, "s");
        report.figure("Its peak memory", peak_mib, "MiB");
    }
    report.figure("Reads meanwhile", traffic.reads.get() as f64, "");
    report.at_most("Reads that failed", traffic.failed_reads.borrow().len() as f64, 0.0);
    report.at_most("Seconds for which writes paused", traffic.longest_wait.get().as_secs_f64(), 60.0);
    node.stop().await;

    new.run(["maintain"]).await;
    let (reads, posted) = (traffic.reads.get(), traffic.posted.get());
    let counted = new.sql("SELECT sum(reads) AS reads FROM paste_stats").await[0]["reads"].as_u64().unwrap();
    let counts = [
        (new.count("pastes").await, PASTES as u64 + traffic.uploads.get()),
        (new.count("events").await, EVENTS + reads + posted),
        (new.count(READS).await, reads_before + reads),
        (counted, reads_before + reads),
        (new.count("rejected").await, 0),
    ];
    report.at_most("Counts that differ", counts.iter().filter(|(found, wanted)| found != wanted).count() as f64, 0.0);
    new.run(["check"]).await;
}

async fn with_events(deployment: &Deployment) -> Process {
    let (log, mut synthetic) = (deployment.stores().await.log, Synthetic::new());
    let node = deployment.start(["up"]).await;
    for _ in 0..EVENTS / EVENTS_AT_ONCE {
        let events = (0..EVENTS_AT_ONCE).map(|_| synthetic.event(time::now())).collect();
        log.append_all(Topic::Events, events).await.map_err(|failure| failure.error).unwrap();
    }
    deployment.drained_within(PATIENCE).await;
    node
}
