//! What a release stored opens whole. `make-fixtures` made each folder here with the release that it is named after.

use std::path::Path;

use reqwest::Method;
use serde_json::json;
use spillway_domain::stores::index::Collection;

use crate::support::{Contents, Deployment, Reply, Stack, Uploaded, cassandra, repository};

const RELEASE: &str = "ac89db0";

/// Returns the keys, tokens and credentials that the release gave out.
fn unpack(profile: &str, folder: &Path, flags: &[&str]) -> toml::Table {
    let archive = repository().join(format!("cli/tests/e2e/releases/{RELEASE}/{profile}.tar.xz"));
    let mut tar = std::process::Command::new("tar");
    assert!(
        tar.arg("--extract").arg("--file").arg(archive).args(flags).current_dir(folder).status().unwrap().success()
    );
    std::fs::read_to_string(folder.join("facts.toml")).unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_released_data_folder_opens_whole() {
    let deployment = Deployment::embedded();
    let facts = unpack("embedded", &deployment.path(""), &[]);
    assert_whole(&deployment, &facts).await;
}

/// That release's backups are such folders.
#[tokio::test(flavor = "multi_thread")]
async fn a_released_data_folder_is_restored_and_backed_up_whole() {
    let released = Deployment::embedded();
    let facts = unpack("embedded", &released.path(""), &[]);
    let [restored, backup] = ["restored", "backup"].map(|folder| released.with("data_dir", released.path(folder)));
    restored.run(["restore", "data"]).await;
    restored.run(["backup", "backup"]).await;
    assert_whole(&backup, &facts).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_released_cluster_opens_whole() {
    let mut facts = toml::Table::new();
    let stack = Stack::own_with(|folder| facts = unpack("cluster", folder, &["--transform=s,^stack/,,"])).await;
    let deployment = Deployment::with_usual_names(&stack).with("log.retention", "100y");
    let stranger = Deployment::on(&stack).with("kafka.prefix", "");
    assert!(stranger.refuses(["init"]).await.contains("`kafka.prefix` of its own"));
    assert!(deployment.refuses(["status"]).await.contains("run `spillway init`"));
    // The fixture's own salt has lapsed.
    let settings = deployment.settings().cassandra;
    let salt = format!(
        "INSERT INTO {}.documents (shelf, shard, name, document, writers) VALUES ('salts', 0, 'day', '[1]', [7]) USING TTL 600",
        settings.keyspace
    );
    let session = cassandra(&settings).await;
    session.query_unpaged(salt, ()).await.unwrap();
    let tuned = format!("ALTER TABLE {}.hours WITH speculative_retry = 'ALWAYS'", settings.keyspace);
    session.query_unpaged(tuned, ()).await.unwrap();
    deployment.run(["init"]).await;
    let select = "SELECT table_name, speculative_retry FROM system_schema.tables WHERE keyspace_name = ?";
    let tables = session.query_unpaged(select, (&settings.keyspace,)).await.unwrap().into_rows_result().unwrap();
    assert_eq!(tables.rows_num(), 9);
    for (table, retry) in tables.rows::<(&str, &str)>().unwrap().map(Result::unwrap) {
        assert_eq!(retry, if table == "hours" { "ALWAYS" } else { "100ms" }, "{table}");
    }
    assert_eq!(deployment.stores().await.index.get(Collection::Salts, "day").await.unwrap().unwrap(), "[1]");
    assert_whole(&deployment, &facts).await;
}

async fn assert_whole(deployment: &Deployment, facts: &toml::Table) {
    // However old the fixture is by now.
    let deployment = deployment.with("log.retention", "100y");
    let fact = |name: &str, part: &str| facts[name][part].as_str().unwrap().to_owned();
    let node = deployment.start(["api"]).await;
    let owner = node.signed_in(&fact("owner", "api_key"));
    let status_of = async |name| node.get(&format!("/raw/{}", fact(name, "key"))).await.status;

    for name in ["public", "private", "expiring", "logged", "burn"] {
        assert_eq!(owner.read(&fact(name, "key")).await, format!("the {name} paste"));
    }
    for name in ["private", "burn", "erased", "removed"] {
        assert_eq!(status_of(name).await, 404, "{name}");
    }
    let listed = node.get("/api/v1/public").await.expect(200).json();
    assert_eq!((&listed["items"][0]["title"], &listed["items"][0]["syntax"]), (&json!("Hello"), &json!("rust")));
    assert_eq!(owner.get("/api/v1/admin/reports").await.expect(200).json()["items"][0]["count"], 1);
    node.post_json("/api/v1/login", &json!({ "name": "owner", "password": "a long password" })).await.expect(200);
    let by_cookie = node.request(Method::GET, "/api/v1/account");
    Reply::to(by_cookie.header("cookie", format!("spillway_login={}", fact("owner", "login"))))
        .await
        .unwrap()
        .expect(200);
    let edit = |name| {
        node.request(Method::PUT, &format!("/api/v1/pastes/{}", fact(name, "key"))).json(&json!({ "text": "new" }))
    };
    Reply::to(edit("expiring").header("x-token", fact("expiring", "token"))).await.unwrap().expect(403);
    Reply::to(edit("private").bearer_auth(fact("owner", "api_key"))).await.unwrap().expect(200);
    node.delete(&Uploaded { key: fact("expiring", "key"), delete_token: fact("expiring", "token") }).await.expect(204);
    node.signed_in(&fact("producer", "api_key")).post_events([json!({ "kind": "visit" })]).await;
    let new = node.upload("new").await;
    assert_eq!([fact("logged", "key").len(), new.key.len()], [7, 22]);
    node.stop().await;

    assert_eq!(deployment.consumer("errors").await["state"], "paused");
    deployment.run(["flow", "resume", "errors"]).await;
    deployment.run(["maintain"]).await;
    for flow in ["events", "impressions_by_region"] {
        deployment.run(["flow", "replay", flow]).await;
    }
    let kinds = deployment.sql("SELECT string_agg(kind || ' ' || n, ', ' ORDER BY kind) AS kinds FROM (SELECT kind, count(*) AS n FROM events GROUP BY 1)");
    assert_eq!(kinds.await[0]["kinds"], "delete 3, impression 3, like 2, read 6, visit 3");
    for (table, rows) in [("pastes", 8), ("logs", 2), ("errors", 2), ("impressions_by_region", 3), ("rejected", 2)] {
        assert_eq!(deployment.count(table).await, rows, "{table}");
    }
    assert_eq!(deployment.count("events WHERE producer = 'producer'").await, 1);
    // The release kept the first one's bytes.
    let rejects = async || deployment.sql("SELECT payload, size FROM rejected ORDER BY payload").await;
    let upgraded = rejects().await;
    assert!(upgraded[0]["payload"].as_str().unwrap().starts_with(r#"{"message":"first","#), "{upgraded}");
    deployment.run(["flow", "replay", "numbers"]).await;
    assert_eq!(rejects().await, upgraded);
    assert!(deployment.count("regions").await > 0);
    assert_eq!(
        deployment.sql("SELECT sum(reads) AS reads, sum(likes) AS likes FROM paste_stats").await,
        json!([{ "reads": 6, "likes": 2 }])
    );
    assert!(deployment.run(["snapshot", "verify", "kept"]).await.contains("intact"));
    // The release gave a user the visitor that they had with no login, and kept rejects unredacted.
    assert_eq!(
        deployment.count("events WHERE (user_id IS NOT NULL OR kind = 'delete') AND agent IS NOT NULL").await,
        0
    );
    assert_eq!(
        deployment.count("events a JOIN events b USING (visitor) WHERE a.kind = 'delete' AND b.kind = 'read'").await,
        0
    );
    let contents = Contents::of(&deployment).await;
    assert!(!contents.holding("curl/").iter().any(|place| place.contains("kind=delete")));
    assert!(!contents.holding("first").iter().any(|place| place.starts_with("lake/snapshots/kept/rejected")));

    let node = deployment.with("memcached.nodes", "").start(["api"]).await;
    assert_eq!(node.read(&fact("logged", "key")).await, "the logged paste");
    assert_eq!(node.read(&new.key).await, "new");
    assert_eq!(node.read(&fact("public", "key")).await, "the public paste");
    let (owner, private) = (node.signed_in(&fact("owner", "api_key")), fact("private", "key"));
    assert_eq!(
        [owner.read(&format!("{private}?revision=1")).await, owner.read(&private).await],
        ["the private paste", "new"]
    );
    for (name, copies) in [("public", 1), ("removed", 0), ("burn", 0), ("expiring", 0)] {
        let places = contents.holding(&format!("the {name} paste"));
        assert_eq!(places.iter().filter(|it| it.starts_with("blobs/")).count(), copies, "{name}: {places:?}");
    }
    let stamped = contents.holding(r#"{"format":2,"install""#);
    assert_eq!(stamped, ["blobs/spillway.json"]);
}
