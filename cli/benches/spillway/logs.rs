//! JSON log lines from HTTP into the embedded lake, beside the load that Spillway is designed for.

use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::report::{self, Report, over};
use crate::support::Deployment;
use crate::usage::cpu_seconds;
use crate::wrk::Wrk;

/// 500 GB a day.
const DESIGN_MB_PER_SECOND: f64 = 5.8;
pub const LINES_PER_BATCH: u64 = 2000;
/// They hold more lines than a row group does, so Parquet meets no line twice.
const BATCHES: u64 = 70;
const CONNECTIONS: u64 = 4;

struct Round {
    megabytes: f64,
    seconds: f64,
    cpu_seconds: f64,
}

pub async fn run(report: &Report) {
    let (batches, mut rounds): (Vec<String>, _) = ((0..BATCHES).map(batch).collect(), Vec::new());
    for _ in report::rounds() {
        rounds.push(round(&batches).await);
    }
    report.figure("JSON log lines from HTTP into the lake", over(&rounds, |it| it.megabytes / it.seconds), "MB/s");
    report.figure("The same, by its CPU", over(&rounds, |it| it.megabytes / it.cpu_seconds), "MB/CPU s");
    let times_design = over(&rounds, |it| it.megabytes / it.seconds / DESIGN_MB_PER_SECOND);
    report.at_least("Log lines, times the design load", times_design, 10.0);
}

async fn round(batches: &[String]) -> Round {
    let deployment = Deployment::embedded().with("lake.commit_every", "1s");
    let key = deployment.add_user("shipper", "producer").await;
    let node = deployment.start(["up"]).await;
    let wrk =
        Wrk::new(&deployment, &format!("{}/api/v1/logs", node.url)).connections(CONNECTIONS).posting_in_turn(batches);
    let started = Instant::now();
    let load = wrk.header("Authorization", &format!("Bearer {key}")).run().await;
    deployment.drained().await;
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), cpu_seconds(node.id()));

    let lines = deployment.count("logs").await;
    let is_whole = lines.is_multiple_of(LINES_PER_BATCH) && load.answered().contains(&(lines / LINES_PER_BATCH));
    assert!(is_whole, "the lake has {lines} lines of {:?} batches", load.answered());
    let bytes: usize = batches.iter().cycle().take(load.replies as usize).map(String::len).sum();
    Round { megabytes: bytes as f64 / 1e6, seconds, cpu_seconds }
}

/// An access log of about 260 bytes a line.
pub fn batch(seed: u64) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let line = |_| {
        let (order, millis) = (random.random_range(0..1_000_000), random.random_range(1..900));
        let line = json!({
            "occurred_at": format!("2031-05-17T09:30:{:02}.{millis:03}Z", order % 60),
            "service": "checkout",
            "level": if order % 20 == 0 { "error" } else { "info" },
            "message": format!("GET /api/orders/{order} finished with status 200 in {millis} ms"),
            "trace_id": format!("{:032x}", random.random::<u128>()),
            "host": format!("web-{}", order % 40),
            "duration_ms": millis,
        });
        format!("{line}\n")
    };
    (0..LINES_PER_BATCH).map(line).collect()
}
