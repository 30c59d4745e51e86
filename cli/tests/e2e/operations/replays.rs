//! Readers never see less than there was.

use serde_json::json;

use super::{post_visits, producer};
use crate::support::{Conduct, Fault, S3Proxy, Site};

on_both_profiles!(a_table_is_whole_right_after_a_replay_and_after_one_that_is_killed);

async fn a_table_is_whole_right_after_a_replay_and_after_one_that_is_killed(site: Site) {
    let node = site.start(["api"]).await;
    post_visits(&producer(&site, &node).await, 100).await;
    site.run(["maintain"]).await;
    let counts = async || site.sql("SELECT count(*) AS n, count(DISTINCT event_id) AS ids FROM events").await;
    site.run(["flow", "replay", "events"]).await;
    assert_eq!(counts().await, json!([{ "n": 100, "ids": 100 }]));

    #[cfg(debug_assertions)]
    {
        use spillway_domain::runtime::failpoint::{Failpoint, VARIABLE};
        let plan = format!("{}=crash", Failpoint::ReplayFilesWritten.name());
        assert_eq!(site.command(["flow", "replay", "events"]).env(VARIABLE, plan).finish().await.status.code(), None);
        assert_eq!(counts().await, json!([{ "n": 100, "ids": 100 }]));
        assert!(site.run(["flow", "list"]).await.lines().any(|it| it.starts_with("events") && it.contains("running")));
    }
}

#[cfg(debug_assertions)]
#[tokio::test(flavor = "multi_thread")]
async fn rows_land_and_are_compacted_while_a_replay_stalls() {
    use spillway_domain::runtime::failpoint::{Failpoint, VARIABLE};

    use crate::support::until;

    let site = Site::embedded();
    let node = site.start(["api"]).await;
    let (app, _worker) = (producer(&site, &node).await, site.start(["worker", "--only", "events"]).await);
    for _ in 0..2 {
        post_visits(&app, 10).await;
        until("they land", async || site.consumer("events").await["lag"] == 0).await;
    }
    let plan = format!("{}=stall", Failpoint::ReplayFilesWritten.name());
    let mut replay = site.command(["flow", "replay", "events"]).env(VARIABLE, plan).spawn();
    until("it stalls before its swap", async || replay.is_stalled()).await;
    post_visits(&app, 10).await;
    site.run(["maintain"]).await;
    assert_eq!(site.count("events").await, 30);

    // Its lease has lapsed by now, so it stops; or its swap meets the compaction, and is made again.
    replay.signal("CONT");
    replay.finish().await;
    site.run(["flow", "replay", "events"]).await;
    let counts = site.sql("SELECT count(*) AS n, count(DISTINCT event_id) AS ids FROM events").await;
    assert_eq!(counts, json!([{ "n": 30, "ids": 30 }]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_import_whose_commit_gets_a_5xx_after_it_landed_lands_once() {
    let site = Site::cluster().await;
    let proxy = S3Proxy::before(&site).await;
    let import = async |table: &str, number: u32, flags: &[&str]| {
        let file = site.write("a.csv", format!("n\n{number}\n"));
        proxy.serving(&site).run(["import", &file, "--table", table].iter().chain(flags)).await;
        site.sql(&format!("SELECT n FROM {table} ORDER BY n")).await
    };
    import("a", 1, &[]).await;
    proxy.behave(Conduct::DisownsCommits);
    assert_eq!(import("a", 2, &["--replace"]).await, json!([{ "n": 2 }]));
    assert_eq!(import("a", 3, &["--append"]).await, json!([{ "n": 2 }, { "n": 3 }]));
    assert_eq!(import("b", 4, &[]).await, json!([{ "n": 4 }]));
    assert!(proxy.count(Fault::UnavailableAfter) >= 3);
}
