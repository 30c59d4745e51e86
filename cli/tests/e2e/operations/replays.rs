//! Readers never see less than there was.

use serde_json::json;

use super::{post_visits, producer};
use crate::support::{Deployment, Fault, ProxyMode, S3Proxy};

on_both_profiles!(a_table_is_whole_right_after_a_replay_and_after_one_that_is_killed);

async fn a_table_is_whole_right_after_a_replay_and_after_one_that_is_killed(deployment: Deployment) {
    let node = deployment.start(["api"]).await;
    post_visits(&producer(&deployment, &node).await, 100).await;
    deployment.run(["maintain"]).await;
    let counts = async || deployment.sql("SELECT count(*) AS n, count(DISTINCT event_id) AS ids FROM events").await;
    deployment.run(["flow", "replay", "events"]).await;
    assert_eq!(counts().await, json!([{ "n": 100, "ids": 100 }]));

    #[cfg(debug_assertions)]
    {
        use spillway_domain::runtime::failpoint::{Failpoint, VARIABLE};
        let plan = format!("{}=crash", Failpoint::ReplayFilesWritten.name());
        assert_eq!(
            deployment.command(["flow", "replay", "events"]).env(VARIABLE, plan).finish().await.status.code(),
            None
        );
        assert_eq!(counts().await, json!([{ "n": 100, "ids": 100 }]));
        assert!(
            deployment.run(["flow", "list"]).await.lines().any(|it| it.starts_with("events") && it.contains("running"))
        );
    }
}

#[cfg(debug_assertions)]
#[tokio::test(flavor = "multi_thread")]
async fn rows_land_and_are_compacted_while_a_replay_stalls() {
    use spillway_domain::runtime::failpoint::{Failpoint, VARIABLE};

    use crate::support::until;

    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let (app, _worker) = (producer(&deployment, &node).await, deployment.start(["worker", "--only", "events"]).await);
    for _ in 0..2 {
        post_visits(&app, 10).await;
        until("they land", async || deployment.consumer("events").await["lag"] == 0).await;
    }
    let plan = format!("{}=stall", Failpoint::ReplayFilesWritten.name());
    let mut replay = deployment.command(["flow", "replay", "events"]).env(VARIABLE, plan).spawn();
    until("it stalls before its swap", async || replay.is_stalled()).await;
    post_visits(&app, 10).await;
    deployment.run(["maintain"]).await;
    assert_eq!(deployment.count("events").await, 30);

    // Its lease has lapsed by now, so it stops; or its swap meets the compaction, and is made again.
    replay.signal("CONT");
    replay.finish().await;
    deployment.run(["flow", "replay", "events"]).await;
    let counts = deployment.sql("SELECT count(*) AS n, count(DISTINCT event_id) AS ids FROM events").await;
    assert_eq!(counts, json!([{ "n": 30, "ids": 30 }]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_import_whose_commit_gets_a_5xx_after_it_landed_lands_once() {
    let deployment = Deployment::cluster().await;
    let proxy = S3Proxy::before(&deployment).await;
    let import = async |table: &str, number: u32, flags: &[&str]| {
        let file = deployment.write("a.csv", format!("n\n{number}\n"));
        proxy.serving(&deployment).run(["import", &file, "--table", table].iter().chain(flags)).await;
        deployment.sql(&format!("SELECT n FROM {table} ORDER BY n")).await
    };
    import("a", 1, &[]).await;
    proxy.behave(ProxyMode::DisownsCommits);
    assert_eq!(import("a", 2, &["--replace"]).await, json!([{ "n": 2 }]));
    assert_eq!(import("a", 3, &["--append"]).await, json!([{ "n": 2 }, { "n": 3 }]));
    assert_eq!(import("b", 4, &[]).await, json!([{ "n": 4 }]));
    assert!(proxy.count(Fault::UnavailableAfter) >= 3);
}
