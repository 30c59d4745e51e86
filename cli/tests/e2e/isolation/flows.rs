use std::path::PathBuf;

use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};

use super::{apply, post_logs, start_with_producer};
use crate::support::{Deployment, PATIENCE, eventually, until};

const SERIES: &str = "SELECT date, unnest(generate_series(1, json_get_int(fields, 'n'))) AS i FROM logs";
const DISTANCE: &str = "SELECT date, levenshtein(message, reverse(message)) AS distance FROM logs";

async fn rejects(deployment: &Deployment) -> Vec<Value> {
    deployment.sql("SELECT flow, log_offset, cause FROM rejected ORDER BY 1, 2").await.as_array().unwrap().clone()
}

/// Whether a process has used two seconds of CPU, which no start and no small record takes.
fn is_busy(id: &u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    stat.rsplit(") ").next().and_then(|it| it.split(' ').nth(11)?.parse::<u64>().ok()) > Some(200)
}

fn is_running(id: &u32) -> bool {
    std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty())
}

fn spill_folder_of(id: &u32) -> Option<PathBuf> {
    let variables = std::fs::read_to_string(format!("/proc/{id}/environ")).ok()?;
    let folder = variables.split('\0').find_map(|it| it.strip_prefix("TMPDIR="))?;
    folder.contains("spillway-query.").then(|| folder.into())
}

#[track_caller]
fn assert_rejected(reject: &Value, flow: &str, offset: u64, limit: &str) {
    assert_eq!((&reject["flow"], &reject["log_offset"]), (&json!(flow), &json!(offset)));
    assert!(reject["cause"].as_str().unwrap().contains(limit), "{reject}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_needs_too_much_memory_is_rejected_and_the_rest_land() {
    let deployment = Deployment::embedded();
    apply(
        &deployment,
        [("series", SERIES), ("repeated", "SELECT date, md5(repeat(message, 1000000)) AS sum FROM logs")],
    )
    .await;
    let (node, producer) = start_with_producer(&deployment, "up").await;
    let line = |message: &str, n: u64| json!({ "message": message, "n": n });

    post_logs(
        &producer,
        [line("a", 2), line("a", 100_000_000_000), line(&"b".repeat(2000), 3), line("c", 200_000_000), line("d", 4)],
    )
    .await;
    deployment.drained().await;

    let [repeated, endless, long] = &rejects(&deployment).await[..] else { panic!("three records are rejected") };
    assert_rejected(repeated, "repeated", 2, "`flows.memory`");
    assert_rejected(endless, "series", 1, "memory");
    assert_rejected(long, "series", 3, "`flows.memory`");
    assert_eq!(
        (deployment.count("series").await, deployment.count("repeated").await, deployment.count("logs").await),
        (9, 4, 5)
    );
    assert!(node.peak_mib() < 512, "the node took {} MiB", node.peak_mib());
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_keeps_the_rows_that_the_workers_higher_limit_let_land() {
    let deployment = Deployment::embedded();
    apply(&deployment, [("wide", "SELECT date, length(repeat(message, 400000)) AS n FROM logs")]).await;
    let (node, producer) = start_with_producer(&deployment.with("flows.memory", "2GiB"), "up").await;
    post_logs(&producer, [json!({ "message": "x".repeat(1000) })]).await;
    deployment.drained().await;
    node.stop().await;

    deployment.run(["flow", "replay", "wide"]).await;
    assert_eq!((deployment.count("wide").await, deployment.count("rejected").await), (1, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_takes_too_long_holds_up_no_other_consumer_nor_a_stop_and_is_rejected() {
    let deployment = Deployment::embedded();
    apply(&deployment, [("one", DISTANCE), ("other", DISTANCE), ("plain", "SELECT date FROM logs")]).await;
    let (node, producer) =
        start_with_producer(&deployment.with("flows.timeout", "100s").with("drain_within", "2s"), "up").await;

    let long = "ab".repeat(500_000);
    post_logs(&producer, ["ab", &long, "abc"].map(|message| json!({ "message": message }))).await;
    until("the plain flow has stored it", async || deployment.count("plain").await == 3).await;
    node.upload("stored meanwhile").await;
    until("the paste is stored", async || deployment.consumer("paste-writer").await["lag"] == 0).await;
    assert!(deployment.consumer("one").await["lag"] != 0);
    let runners = node.children();
    node.stop().await;
    until("its children have ended", async || !runners.iter().any(is_running)).await;

    let _node = deployment.with("flows.timeout", "2s").command(["up"]).capped().start().await;
    deployment.drained().await;
    let [one, other] = &rejects(&deployment).await[..] else { panic!("each flow rejects one record") };
    assert_rejected(one, "one", 1, "`flows.timeout`");
    assert_rejected(other, "other", 1, "`flows.timeout`");
    assert_eq!(
        deployment.sql("SELECT distance FROM one ORDER BY 1").await,
        json!([{ "distance": 2 }, { "distance": 2 }])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_killed_leaves_no_flow_and_no_query_running() {
    let deployment = Deployment::embedded().with("flows.timeout", "10000s").with("sql.timeout", "1000s");
    apply(&deployment, [("slow", DISTANCE)]).await;
    let (node, producer) = start_with_producer(&deployment, "up").await;
    let analyst = node.signed_in(&deployment.add_user("ana", "analyst").await);
    post_logs(&producer, [json!({ "message": "ab".repeat(500_000) })]).await;
    until("the line is stored", async || deployment.count("logs").await == 1).await;

    let query = json!({ "query": DISTANCE });
    let both_are_busy = until("both are busy", async || node.children().into_iter().filter(is_busy).count() == 2);
    let mut asking = Box::pin(analyst.post_json("/api/v1/sql", &query));
    tokio::select! {
        () = both_are_busy => {}
        reply = &mut asking => panic!("the query ended: {}", reply.text()),
    }
    let children = node.children();
    let spill_folder = children.iter().find_map(spill_folder_of).expect("one runs the query");
    assert!(spill_folder.exists());
    node.kill();
    until("its children have ended", async || !children.iter().any(is_running)).await;
    assert!(!spill_folder.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_runner_that_is_killed_from_outside_costs_no_record() {
    let deployment = Deployment::embedded();
    apply(&deployment, [("slow", DISTANCE)]).await;
    let (node, producer) = start_with_producer(&deployment.with("flows.timeout", "1000s"), "up").await;
    post_logs(&producer, [json!({ "message": "ab" })]).await;
    deployment.drained().await;

    post_logs(&producer, [json!({ "message": "ab".repeat(500_000) })]).await;
    // The second would be the record's last try, if the first were held against it.
    for _ in 0..2 {
        let busy = eventually("a runner is busy", async || node.children().into_iter().find(is_busy).ok_or("none is"));
        let busy = busy.await;
        deployment.program("sh").args(["-c", &format!("kill -KILL {busy}")]).succeeds().await;
        until("it is gone", async || !node.children().contains(&busy)).await;
    }
    until("the record is tried again", async || node.children().iter().any(is_busy)).await;

    assert_eq!((deployment.consumer("slow").await["lag"].as_u64(), deployment.count("rejected").await), (Some(1), 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_flows_share_one_bound_on_memory() {
    const FLOWS: usize = 100;
    // 10 MB that do not compress away, and that each flow holds until it commits.
    const LINES: u64 = 100;
    let deployment = Deployment::embedded().with("lake.commit_every", "10s");
    let line = |_| json!({ "message": Alphanumeric.sample_string(&mut rand::rng(), 100_000) });
    apply(&deployment, (0..FLOWS).map(|number| (format!("f{number}"), "SELECT date, message FROM logs"))).await;
    let (node, producer) = start_with_producer(&deployment, "api").await;
    for _ in 0..LINES / 10 {
        post_logs(&producer, (0..10).map(line)).await;
    }
    node.stop().await;

    let worker = deployment.command(["worker"]).capped().start().await;
    deployment.drained_within(3 * PATIENCE).await;

    // The allocator keeps what was freed in the last second. The rest is the program's own code, and the built-in flows.
    let bound_mib = (deployment.settings().flows.total_bytes.as_u64() >> 20) * 3 / 2 + 300;
    assert!(worker.peak_mib() < bound_mib, "the worker took {} MiB", worker.peak_mib());
    assert_eq!(deployment.count("f99").await, LINES);
    assert!(worker.children().len() <= deployment.settings().flows.processes.get());
}
