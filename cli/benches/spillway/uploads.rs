//! Durable uploads on the embedded profile, timed until the paste writer has caught up.

use std::time::Instant;

use crate::reads::PASTE;
use crate::report::{ROUNDS, Report, over};
use crate::support::{Site, until};
use crate::wrk::{Load, ON_THE_SERVERS_CORE, posting};

const CONNECTIONS: u64 = 64;

struct Round {
    acknowledged: f64,
    stored: f64,
}

pub async fn run(report: &mut Report) {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round().await);
    }
    report.figure("Durable 4 KiB uploads, one core", over(&rounds, |it| it.acknowledged), "uploads/s");
    report.figure("The same, until the paste writer has caught up", over(&rounds, |it| it.stored), "uploads/s");
}

async fn round() -> Round {
    let site = Site::embedded().with("lake.commit_every", "1s");
    let node = site.command(["up"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let started = Instant::now();
    let load = Load::run(&site, &node.url, CONNECTIONS, &posting(&site.write("paste", PASTE))).await;
    until("the paste writer has caught up", async || site.consumer("paste-writer").await["lag"] == 0).await;
    let stored = load.replies as f64 / started.elapsed().as_secs_f64();

    site.drained().await;
    let counted = site.count("pastes").await;
    assert!(load.answered().contains(&counted), "the lake has {counted} pastes of {:?}", load.answered());
    Round { acknowledged: load.rate(), stored }
}
