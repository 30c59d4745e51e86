use futures::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::{Client, Deployment, Process, Reply, until};

const ENDLESS: &str = "SELECT sum(value % 7) FROM range(9000000000000000000)";

on_both_profiles!(an_analyst_reads_the_lake_and_nothing_else);

async fn ask(analyst: &Client, query: &str) -> Reply {
    analyst.post_json("/api/v1/sql", &json!({"query": query})).await
}

async fn refusal(analyst: &Client, query: &str, status: u16) -> String {
    ask(analyst, query).await.expect(status).json()["detail"].as_str().unwrap().to_owned()
}

async fn node_and_analyst(deployment: &Deployment) -> (Process, Client) {
    let key = deployment.add_user("ana", "analyst").await;
    let node = deployment.start(["api"]).await;
    let analyst = node.signed_in(&key);
    (node, analyst)
}

async fn an_analyst_reads_the_lake_and_nothing_else(deployment: Deployment) {
    let file = deployment.write("notes.csv", "id,note\n1,=1+1\n2,\n");
    deployment.run(["import", &file, "--table", "notes"]).await;
    let (_node, analyst) = node_and_analyst(&deployment).await;

    let query = "SELECT * FROM notes ORDER BY id";
    let rows = json!({"rows": [{"id": 1, "note": "=1+1"}, {"id": 2, "note": null}]});
    assert_eq!(ask(&analyst, query).await.expect(200).json(), rows);
    let csv = analyst.request(Method::POST, "/api/v1/sql").header("accept", "text/csv").json(&json!({"query": query}));
    assert_eq!(Reply::to(csv).await.unwrap().expect(200).text(), "id,note\n1,'=1+1\n2,\n");

    for query in ["SELECT id FROM notes WHERE note::int > 0", "SELECT id FROM notes WHERE id > 0 AND note::int > 0"] {
        assert_eq!(refusal(&analyst, query, 400).await, "'=1+1' is not an integer");
    }
    let copy = deployment.path("copy.csv");
    assert!(refusal(&analyst, &format!("COPY notes TO '{}'", copy.display()), 400).await.contains("read-only"));
    assert!(!copy.exists());
    assert!(refusal(&analyst, &format!("SELECT * FROM '{file}'"), 400).await.contains("there is no table"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_over_a_limit_is_refused_by_its_name_and_the_node_goes_on() {
    let deployment =
        Deployment::embedded().with("sql.memory", "192MiB").with("sql.max_rows", 100).with("sql.timeout", "100s");
    let (node, analyst) = node_and_analyst(&deployment.with("sql.result_bytes", "1MiB")).await;
    let seed = "SELECT 'ab' || value AS s FROM range(2)".to_owned();
    let doubled = (0..14).fold(seed, |rows, _| format!("SELECT s || s || s || s AS s FROM ({rows})"));

    for (query, limit) in [
        ("SELECT * FROM range(101)", "sql.max_rows"),
        ("SELECT repeat('x', 2000000)", "sql.result_bytes"),
        ("SELECT length(repeat('0123456789', 100000000))", "sql.memory"),
        ("SELECT cardinality(range(100000000))", "sql.memory"),
        (&format!("SELECT max(md5(s)) FROM ({doubled})"), "sql.memory"),
        (&format!("SELECT {}1{}", "(".repeat(20_000), ")".repeat(20_000)), "nested too deeply"),
        (&format!("SELECT 1{}", "+1".repeat(20_000)), "operators"),
    ] {
        let cause = refusal(&analyst, query, 422).await;
        assert!(cause.contains(limit), "{query:.80} gave: {cause}");
    }

    assert_eq!(ask(&analyst, "SELECT * FROM range(100)").await.expect(200).json()["rows"][99], json!({"value": 99}));
    assert!(node.children().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_runs_too_long_is_ended() {
    let (node, analyst) = node_and_analyst(&Deployment::embedded().with("sql.timeout", "1s")).await;

    assert!(refusal(&analyst, ENDLESS, 422).await.contains("the 1s of `sql.timeout`"));
    assert!(node.children().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn while_the_query_pool_is_full_pastes_are_served_and_a_killed_query_frees_its_slot() {
    let deployment =
        Deployment::embedded().with("sql.concurrency", 1).with("sql.timeout", "100s").with("sql.queue_wait", "1s");
    let (node, analyst) = node_and_analyst(&deployment).await;

    let meanwhile = async {
        until("the query has started", async || !node.children().is_empty()).await;
        assert!(ask(&analyst, "SELECT 1").await.expect(429).headers.contains_key("retry-after"));
        assert_eq!(node.read(&node.upload("still here").await.key).await, "still here");
        let kill = format!("kill -KILL {}", node.children()[0]);
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    };
    let (killed, ()) = tokio::join!(ask(&analyst, ENDLESS), meanwhile);

    killed.expect(503);
    node.logs("SIGKILL").await;
    ask(&analyst, "SELECT 1").await.expect(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dashboards_six_queries_wait_their_turn_in_a_bounded_queue() {
    // A debug build takes far longer over each query.
    let (_node, analyst) = node_and_analyst(&Deployment::embedded().with("sql.queue_wait", "100s")).await;
    let statuses = async |count| join_all((0..count).map(async |_| ask(&analyst, "SELECT 1").await.status)).await;

    assert_eq!(statuses(6).await, [200; 6]);
    let crowd = statuses(60).await;
    assert!(crowd.contains(&429) && crowd.iter().all(|status| [200, 429].contains(status)), "{crowd:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_analysts_endless_queries_leave_a_slot_to_another() {
    let deployment = Deployment::embedded().with("sql.timeout", "100s");
    let (node, greedy) = node_and_analyst(&deployment).await;
    let other = node.signed_in(&deployment.add_user("bob", "analyst").await);
    let meanwhile = async {
        until("they have started", async || node.children().len() >= 2).await;
        ask(&other, "SELECT 1").await.expect(200);
    };
    tokio::select! {
        () = meanwhile => {}
        _ = join_all((0..4).map(|_| ask(&greedy, ENDLESS))) => panic!("the endless queries ended"),
    }
}
