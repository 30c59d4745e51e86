//! Reads and uploads at the design load, while one core is offered three times the log batches and the SQL that it can take.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::report::{self, Report, over};
use crate::support::{Client, Deployment, Reply};
use crate::wrk::{Load, ON_THE_SERVERS_CORE, Wrk};
use crate::{logs, pastes};

const READS_A_SECOND: u64 = 3900;
const UPLOADS_A_SECOND: u64 = 39;
const TIMES_CAPACITY: f64 = 3.0;
const PASTES: usize = 1000;
const SECONDS: u64 = 30;
/// Enough for wrk to keep to its schedule while the node holds batches back.
const SHIPPERS: u64 = 128;
const QUERY: &str = "SELECT kind, count(*) FROM events GROUP BY 1";

struct Round {
    calm: [Load; 2],
    flooded: [Load; 2],
    /// As multiples of what the node can take of each alone.
    batches_offered: f64,
    batches_taken: f64,
    queries_taken: f64,
}

pub async fn run(report: &Report) {
    let mut rounds = Vec::new();
    for _ in report::rounds() {
        rounds.push(round().await);
    }
    report.at_least("Log batches offered, times the node's capacity", over(&rounds, |it| it.batches_offered), 2.9);
    report.figure("Log batches taken", over(&rounds, |it| it.batches_taken), "of its capacity");
    report.figure(
        "Queries answered, with three times its capacity offered",
        over(&rounds, |it| it.queries_taken),
        "of it",
    );
    for (place, what) in ["reads", "uploads"].into_iter().enumerate() {
        let success = |it: &Round| 100.0 - 100.0 * it.flooded[place].failures as f64 / it.flooded[place].replies as f64;
        report.at_least(&format!("Meanwhile, percent of {what} that succeed"), over(&rounds, success), 99.9);
        let kept_up = over(&rounds, |it| it.flooded[place].rate() / it.calm[place].rate());
        report.at_least("Their rate, over its calm value", kept_up, 0.99);
        report.figure("Their 99th percentile when calm", over(&rounds, |it| it.calm[place].p99_millis), "ms");
        let slowdown = over(&rounds, |it| it.flooded[place].p99_millis / it.calm[place].p99_millis);
        report.at_most("The same in the flood, as a multiple", slowdown, 5.0);
    }
}

async fn round() -> Round {
    let deployment = Deployment::embedded().with("lake.commit_every", "1s");
    let (shipper, analyst) =
        (deployment.add_user("shipper", "producer").await, deployment.add_user("ana", "analyst").await);
    let node = deployment.command(["up"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let (paths, analyst) = (pastes::fill_spillway(&node, PASTES, "").await, node.signed_in(&analyst));
    let batches: Vec<String> = (0..10).map(logs::batch).collect();
    let ship = || {
        let wrk = Wrk::new(&deployment, &format!("{}/api/v1/logs", node.url)).posting_in_turn(&batches);
        wrk.header("Authorization", &format!("Bearer {shipper}")).giving_way()
    };
    let steady = async || {
        let wrk = || Wrk::new(&deployment, &node.url).seconds(SECONDS);
        let reads = wrk().choosing_among(&paths).paced(READS_A_SECOND);
        let uploads = wrk().posting(&pastes::text(0)).paced(UPLOADS_A_SECOND);
        <[Load; 2]>::from(tokio::join!(reads.run_counting_failures(), uploads.run_counting_failures()))
    };

    let calm = steady().await;
    deployment.drained().await;
    let query_capacity = queries_a_second(&analyst).await;
    let begun = Instant::now();
    let shipped = ship().connections(4).run().await.replies;
    deployment.drained().await;
    let batch_capacity = shipped as f64 / begun.elapsed().as_secs_f64();

    let flood = ship().connections(SHIPPERS).paced((TIMES_CAPACITY * batch_capacity).ceil() as u64).seconds(SECONDS);
    let (flooded, flood, answered) =
        tokio::join!(steady(), flood.run_counting_failures(), offer_queries(&analyst, TIMES_CAPACITY * query_capacity));
    Round {
        calm,
        flooded,
        batches_offered: flood.rate() / batch_capacity,
        batches_taken: flood.replies.saturating_sub(flood.failures) as f64 / flood.seconds / batch_capacity,
        queries_taken: answered as f64 / SECONDS as f64 / query_capacity,
    }
}

async fn ask(analyst: &Client) -> Reply {
    analyst.post_json("/api/v1/sql", &json!({ "query": QUERY })).await
}

async fn queries_a_second(analyst: &Client) -> f64 {
    const QUERIES: u32 = 40;
    let begun = Instant::now();
    for _ in 0..QUERIES {
        ask(analyst).await.expect(200);
    }
    f64::from(QUERIES) / begun.elapsed().as_secs_f64()
}

/// Sends each on time, whatever has become of the others, and returns how many were answered.
async fn offer_queries(analyst: &Client, a_second: f64) -> usize {
    let begun = Instant::now();
    let offer = async |number: u32| {
        sleep_until(begun + Duration::from_secs_f64(f64::from(number) / a_second)).await;
        ask(analyst).await.status
    };
    let statuses = join_all((0..(a_second * SECONDS as f64) as u32).map(offer)).await;
    statuses.into_iter().filter(|&status| status == 200).count()
}
