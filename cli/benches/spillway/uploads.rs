//! Durable uploads on the embedded profile, timed until the paste writer has caught up, beside wastebin.

use std::time::Instant;

use spillway_domain::settings::Settings;
use spillway_domain::time::Period;

use crate::pastes;
use crate::peers::Wastebin;
use crate::report::{self, Report, over};
use crate::support::{Deployment, until};
use crate::usage::busy_seconds;
use crate::wrk::{ON_THE_SERVERS_CORE, SERVERS_CORE, Wrk, check_counted};

const TIMES_WASTEBIN: &str = "Uploads until stored, times wastebin";

struct Round {
    acknowledged: f64,
    stored: f64,
    cpu_micros_each: f64,
}

pub async fn run(report: &Report) {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    // Kept until the end: deleting one round's files would slow the file system for the next.
    let pack_every = Period(Settings::default().pack_every());
    let deployments: Vec<_> = report::rounds()
        .map(|_| Deployment::embedded().with("lake.commit_every", "1s").with("writer.pack_every", pack_every))
        .collect();
    for deployment in &deployments {
        ours.push(spillway(deployment).await);
        if let Some(wastebin) = Wastebin::given() {
            theirs.push(wastebin.uploading(&Deployment::embedded(), &pastes::text(0)).await.run().await);
        }
    }
    report.figure("Durable 4 KiB uploads, one core", over(&ours, |it| it.acknowledged), "uploads/s");
    report.figure("The same, until the paste writer has caught up", over(&ours, |it| it.stored), "uploads/s");
    report.figure("CPU for each", over(&ours, |it| it.cpu_micros_each), "µs");
    if theirs.is_empty() {
        return report.not_measured(TIMES_WASTEBIN, Wastebin::IS_MISSING);
    }
    report.figure("Uploads to wastebin", over(&theirs, |load| load.rate()), "uploads/s");
    report.figure("CPU for each", over(&theirs, |load| load.cpu_micros_each()), "µs");
    let pairs: Vec<_> = ours.iter().zip(&theirs).collect();
    report.at_least(TIMES_WASTEBIN, over(&pairs, |(ours, theirs)| ours.stored / theirs.rate()), 15.0);
}

async fn spillway(deployment: &Deployment) -> Round {
    let node = deployment.command(["up"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let (started, busy_before) = (Instant::now(), busy_seconds(SERVERS_CORE));
    let load = Wrk::new(deployment, &node.url).posting(&pastes::text(0)).run().await;
    until("the paste writer has caught up", async || deployment.consumer("paste-writer").await["lag"] == 0).await;
    let stored = load.replies as f64 / started.elapsed().as_secs_f64();
    let cpu_micros_each = (busy_seconds(SERVERS_CORE) - busy_before) * 1e6 / load.replies as f64;

    deployment.drained().await;
    check_counted(deployment, "pastes", 0, &[&load]).await;
    Round { acknowledged: load.rate(), stored, cpu_micros_each }
}
