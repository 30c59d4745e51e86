//! An analyst who has an API key, and nothing of the install.

use reqwest::Method;
use serde_json::json;

use crate::support::{Command, Deployment, Reply, until};

fn remote(deployment: &Deployment, url: &str, api_key: &str, arguments: &[&str]) -> Command {
    deployment.bare_command(["sql"]).args(arguments).env("SPILLWAY_URL", url).env("SPILLWAY_API_KEY", api_key)
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_through_a_server_gives_what_it_gives_on_the_lake() {
    let deployment = Deployment::embedded();
    let (node, api_key) = (deployment.start(["api"]).await, deployment.add_user("ada", "analyst").await);
    let ask = |arguments: &[&str]| remote(&deployment, &node.url, &api_key, arguments);
    deployment.command(["import", "-", "--table", "t"]).stdin("n,text\n1,=old\n").succeeds().await;
    let between = jiff::Timestamp::now().to_string();
    deployment.command(["import", "-", "--table", "t", "--replace"]).stdin("n,text\n2.5,new\n").succeeds().await;

    let query = "SELECT *, TIMESTAMPTZ '2031-05-17 09:30:00Z' AS at, NULL AS nothing, ARRAY[1, 2] AS list FROM t";
    for format in ["table", "csv", "json", "arrow", "parquet"] {
        let arguments = [query, "--format", format, "--as-of", &between];
        let (local, remote) =
            tokio::join!(deployment.command(["sql"]).args(arguments).finish(), ask(&arguments).finish());
        assert!(remote.status.success() && !remote.stdout.is_empty(), "{}", remote.stderr);
        assert_eq!(remote.stdout, local.stdout, "{format}");
    }
    assert_eq!(ask(&["--format", "csv"]).stdin("SELECT n FROM t; SELECT 1 AS m").succeeds().await, "n\n2.5\nm\n1\n");
    assert!(ask(&["SELECT 1", "--as-of", "8d"]).fails().await.contains("the 7d of `lake.history`"));
    assert!(ask(&["SELECT nothing FROM t"]).fails().await.contains("nothing"));
    assert!(remote(&deployment, &node.url, "", &["SELECT 1"]).fails().await.contains("set SPILLWAY_API_KEY"));
    deployment.bare_command(["sql", "SELECT 1", "--url", &node.url]).env("SPILLWAY_API_KEY", &api_key).succeeds().await;
    // A flag that names the install wins over the variable.
    deployment.command(["sql", "SELECT 1"]).env("SPILLWAY_URL", &node.url).succeeds().await;
    assert!(!deployment.path("spillway-data").exists());

    let bad_time = json!({ "query": "SELECT 1", "as_of": "then" });
    assert!(node.signed_in(&api_key).post_json("/api/v1/sql", &bad_time).await.expect(400).text().contains("`as_of`"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_analyst_who_is_held_to_some_tables_learns_nothing_of_the_others() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    assert!(
        deployment.refuses(["user", "add", "root", "--role", "admin", "--tables", "logs"]).await.contains("`analyst`")
    );
    let api_key = deployment.run(["user", "add", "ada", "--role", "analyst", "--tables", "paste_stats,logs"]).await;
    let ada = node.signed_in(api_key.trim_end());
    let ask = async |query: &str| ada.post_json("/api/v1/sql", &json!({ "query": query })).await;

    ask("SELECT * FROM logs, paste_stats").await.expect(200);
    for query in [
        "SELECT * FROM events",
        "SELECT * FROM unique_events",
        "SELECT (SELECT count(*) FROM datafusion.public.events) FROM logs",
        "WITH logs AS (SELECT * FROM pastes) SELECT * FROM logs",
        "DESCRIBE events",
        "EXPLAIN SELECT * FROM rejected",
    ] {
        assert!(ask(query).await.expect(403).text().contains("you may read: logs, paste_stats"), "{query}");
    }
    for query in ["SHOW TABLES", "SELECT * FROM information_schema.columns"] {
        let listed = ask(query).await.expect(200).text();
        assert!(listed.contains("paste_stats") && !listed.contains("events"), "{listed}");
    }
    let page = ada.get("/sql?query=SELECT+*+FROM+events").await.expect(403).text();
    assert!(page.contains("<summary>logs") && !page.contains("<summary>events"));
    let download = ada.request(Method::POST, "/sql").form(&[("query", "SELECT * FROM events"), ("download", "csv")]);
    Reply::to(download).await.unwrap().expect(403);
    assert!(deployment.run(["user", "list"]).await.contains("logs,paste_stats"));

    deployment.run(["user", "tables", "ada", "events"]).await;
    until("the node has heard", async || ask("SELECT * FROM unique_events").await.status == 200).await;
    ask("SELECT * FROM logs").await.expect(403);
    deployment.run(["user", "tables", "ada", "--all"]).await;
    until("the node has heard", async || ask("SELECT * FROM logs").await.status == 200).await;
}
