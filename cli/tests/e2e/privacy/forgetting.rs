//! `user erase` and `forget`, judged by every byte that the stores hold.

use serde_json::{Value, json};
use spillway_domain::runtime::failpoint::{self, Failpoint};
use spillway_domain::stores::index::Listing;

use crate::support::{Client, Contents, Deployment, Stack, cassandra, until};

/// Each sorts last, so that it is a column's greatest value in Delta's statistics.
const NAME: &str = "Zz-marked-name";
const CUSTOMER: &str = "zz-marked-customer";
const FLOWS: &str = r#"
[flows.by_region]
from = "earliest"
query = "SELECT date, e.user_id, e.target AS followed, r.region FROM events e LEFT JOIN regions r ON e.user_id = r.user_id"

[flows.numbers]
from = "earliest"
query = "SELECT CAST(user_id AS INT) AS n FROM events WHERE kind = 'follow'"
"#;
const COUNTS: &str = "SELECT kind, count(*) AS n, count(DISTINCT user_id) AS users, count(DISTINCT target) AS targets,
    count(DISTINCT producer) AS producers FROM events WHERE kind <> 'delete' GROUP BY 1 ORDER BY 1";

on_both_profiles!(no_byte_of_the_index_the_blobs_or_the_lake_names_an_erased_user_or_holds_their_paste);

async fn no_byte_of_the_index_the_blobs_or_the_lake_names_an_erased_user_or_holds_their_paste(deployment: Deployment) {
    let node = deployment.start(["api"]).await;
    let marked = node.signed_in(&deployment.add_user(NAME, "producer").await);
    let other = node.signed_in(&deployment.add_user("other", "producer").await);
    deployment.command(["user", "passwd", NAME]).stdin("a long password").succeeds().await;
    node.post_json("/api/v1/login", &json!({ "name": NAME, "password": "a long password" })).await.expect(200);
    marked.post_json("/api/v1/keys", &json!({ "label": "marked-label" })).await.expect(201);
    let mut pastes = Vec::new();
    for visibility in ["public", "unlisted", "private"] {
        let options = format!("visibility={visibility}&title=marked-title&syntax=marked-syntax");
        let paste = marked.upload_with(&options, "marked-text").await;
        marked.read(&paste.key).await;
        pastes.push(paste);
    }
    let report = format!("/api/v1/pastes/{}/reports", pastes[0].key);
    node.post_json(&report, &json!({ "reason": "marked-reason" })).await.expect(204);
    let kept = other.upload_with("syntax=rust", "kept-text").await;
    marked.post_json("/api/v1/logs", &json!({ "message": "hello" })).await.expect(202);
    fill(&deployment, &marked).await;
    other.post_events([json!({ "kind": "follow", "user_id": "7", "target": NAME })]).await;
    node.stop().await;
    deployment.run(["maintain"]).await;
    deployment.run(["snapshot", "create", "before"]).await;
    let (counts, before) = (deployment.sql(COUNTS).await, jiff::Timestamp::now().to_string());
    let places = stores_holding(&Contents::of(&deployment).await, "marked-");
    assert!(["blobs", "index", "lake"].iter().all(|store| places.iter().any(|at| at.starts_with(store))), "{places:?}");

    assert!(deployment.refuses(["user", "erase", NAME]).await.contains("--yes"));
    deployment.command(["user", "erase", &NAME.to_lowercase()]).stdin("y\n").succeeds().await;
    assert!(deployment.refuses(["forget", "--user-id", CUSTOMER]).await.contains("--yes"));
    deployment.run(["forget", "--user-id", CUSTOMER, "--yes"]).await;
    assert_eq!(deployment.status().await["users_to_forget"], 2);
    deployment.run(["maintain"]).await;

    let assert_forgotten = async || {
        let contents = Contents::of(&deployment).await;
        assert_eq!(stores_holding(&contents, "marked-"), [""; 0]);
        assert!(!contents.holding(&pastes[0].key).iter().any(|place| place.starts_with("lake")));
        assert_eq!(deployment.sql(COUNTS).await, counts);
    };
    assert_forgotten().await;
    assert_eq!(deployment.status().await["users_to_forget"], 0);
    assert_eq!(deployment.sql("SELECT * FROM regions").await, json!([{ "user_id": "7", "region": "south" }]));
    assert_eq!(deployment.count("events e JOIN pastes p ON e.user_id = p.owner AND e.paste_id = p.paste_id").await, 3);
    assert!(deployment.refuses(["sql", "SELECT * FROM events", "--as-of", &before]).await.contains("to forget a user"));
    deployment.run(["sql", "SELECT * FROM paste_stats", "--as-of", &before]).await;
    assert!(deployment.run(["snapshot", "verify", "before"]).await.contains("intact"));
    assert_eq!(Contents::of(&deployment).await.holding("rewritten_at"), ["lake/snapshots/before/manifest.json"]);

    for flow in ["events", "logs", "by_region", "numbers"] {
        deployment.run(["flow", "replay", flow]).await;
    }
    assert_forgotten().await;

    // The name is free, and its next holder is someone else.
    let node = deployment.start(["api"]).await;
    let heir = node.signed_in(&deployment.add_user(NAME, "user").await);
    assert_eq!(heir.get("/api/v1/pastes").await.json()["items"], json!([]));
    heir.get(&format!("/raw/{}", pastes[2].key)).await.expect(404);
    assert_eq!(heir.read(&kept.key).await, "kept-text");
    node.stop().await;
    deployment.run(["maintain"]).await;
    assert_eq!(deployment.count(&format!("events WHERE user_id = '{NAME}'")).await, 1);
    assert_eq!(deployment.count("events a JOIN events b USING (visitor) WHERE a.user_id <> b.user_id").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn list_entries_that_came_back_from_a_replica_that_was_away_are_erased_with_their_owner() {
    let deployment = Deployment::on(&Stack::shared());
    deployment.run(["init"]).await;
    let (index, settings) = (deployment.stores().await.index, deployment.settings().cassandra);
    let (session, owner) = (cassandra(&settings).await, NAME.parse().unwrap());
    let insert = async |table, values| {
        let statement = format!("INSERT INTO {}.{table} VALUES ('owner/{NAME}', {values}", settings.keyspace);
        session.query_unpaged(statement, ()).await.unwrap();
    };
    // The list gives up the first hour, which was marked long ago and is empty. It keeps the second.
    insert("hours (series, hour, live)", "1, true) USING TIMESTAMP 1").await;
    insert("hours (series, hour, live)", "2, true)").await;
    assert_eq!(index.list(&Listing::OwnedBy(NAME.parse().unwrap()), None, 10).await.unwrap(), []);
    for entry in ["1, 0, 'key')", "2, 0, 'key')"] {
        insert("lists (series, hour, created_at, key)", entry).await;
    }

    index.erase_user(&owner).await.unwrap();
    assert_eq!(stores_holding(&Contents::of(&deployment).await, "marked-"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rewrite_that_crashes_leaves_the_lake_whole_and_the_next_one_finishes_it() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    fill(&deployment, &node.signed_in(&deployment.add_user("app", "producer").await)).await;
    node.stop().await;
    deployment.run(["maintain"]).await;
    deployment.run(["snapshot", "create", "before"]).await;
    let counts = deployment.sql(COUNTS).await;
    deployment.run(["forget", "--user-id", CUSTOMER, "--yes"]).await;

    for point in [Failpoint::ForgetRewritten, Failpoint::ForgetLogCut, Failpoint::ForgetSnapshotFile] {
        let plan = format!("{}=crash", point.name());
        let outcome = deployment.command(["maintain"]).env(failpoint::VARIABLE, &plan).finish().await;
        assert_eq!(outcome.status.code(), None, "it did not reach {plan}: {}", outcome.stderr);
        assert_eq!(deployment.sql(COUNTS).await, counts);
        deployment.run(["snapshot", "verify", "before"]).await;
    }
    deployment.run(["maintain"]).await;
    let contents = Contents::of(&deployment).await;
    assert_eq!([stores_holding(&contents, CUSTOMER), stores_holding(&contents, "replacement")], [[""; 0]; 2]);
    deployment.run(["snapshot", "verify", "before"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_workers_forget_by_themselves_and_status_shows_when_they_are_late() {
    let deployment = Deployment::embedded().with("pastes.erase_within", "2s");
    let node = deployment.start(["api"]).await;
    fill(&deployment, &node.signed_in(&deployment.add_user("app", "producer").await)).await;
    deployment.run(["maintain"]).await;
    deployment.run(["forget", "--user-id", CUSTOMER, "--yes"]).await;
    until("it is overdue", async || deployment.status().await["overdue_erasures"] == 1).await;
    assert!(deployment.refuses(["status"]).await.contains("erasures are overdue, past `pastes.erase_within`: 1"));

    let worker = deployment.start(["worker"]).await;
    until("it is done", async || deployment.status().await["users_to_forget"] == 0).await;
    worker.stop().await;
    assert_eq!(stores_holding(&Contents::of(&deployment).await, CUSTOMER), [""; 0]);
}

/// Puts the customer in a lookup, in events, in two flows and in both kinds of reject.
async fn fill(deployment: &Deployment, producer: &Client) {
    let regions = deployment.write("regions.csv", format!("user_id,region\n{CUSTOMER},north\n7,south\n"));
    deployment.run(["import", &regions, "--table", "regions"]).await;
    deployment.run(["flow", "apply", &deployment.write("flows.toml", FLOWS)]).await;
    let event = |kind, user: &str, target: &str| json!({ "kind": kind, "user_id": user, "target": target });
    let events = [event("follow", CUSTOMER, "7"), event("follow", "7", CUSTOMER), event("unknown", CUSTOMER, "7")];
    assert_eq!(producer.post_json("/api/v1/events", &Value::from(events)).await.json()["accepted"], 2);
}

/// But for the log, whose records age out.
fn stores_holding(contents: &Contents, text: &str) -> Vec<String> {
    contents.holding(text).into_iter().filter(|place| !place.starts_with("log/")).map(Into::into).collect()
}
