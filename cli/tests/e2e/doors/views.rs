//! Saved views and bound parameters, on the command line and over HTTP.

use serde_json::{Value, json};

use crate::flows::rows;
use crate::support::Deployment;

async fn with_orders() -> Deployment {
    let deployment = Deployment::embedded();
    let file = deployment.write("orders.csv", "id,city,total\n1,Oslo,7\n2,Oslo,2\n3,it's; --,4\n");
    deployment.run(["import", &file, "--table", "orders"]).await;
    deployment
}

#[tokio::test(flavor = "multi_thread")]
async fn a_view_reads_like_a_table_and_gives_no_right_that_its_reader_lacks() {
    let deployment = with_orders().await;
    let by_city = "SELECT city, sum(total) / count(*) AS mean FROM orders GROUP BY 1;";
    deployment.run(["view", "create", "by_city", by_city]).await;
    deployment.run(["view", "create", "best", "SELECT city FROM by_city ORDER BY mean DESC LIMIT 1"]).await;
    let shadowing = "WITH orders AS (SELECT 0 AS total) SELECT mean FROM by_city JOIN best USING (city)";
    assert_eq!(rows(&deployment, shadowing).await, json!([[4.5]]));
    let both = "SELECT (SELECT count(*) FROM by_city), (SELECT count(*) FROM best), EXISTS (SELECT 1 FROM best)";
    assert_eq!(rows(&deployment, both).await, json!([[2, 1, true]]));
    assert!(deployment.run(["view", "list"]).await.contains(by_city));

    let (node, key) = (deployment.start(["api"]).await, deployment.add_user("ada", "analyst").await);
    let analyst = node.signed_in(&key);
    let ask = async |query: &str| analyst.post_json("/api/v1/sql", &json!({ "query": query })).await;
    assert_eq!(ask("SELECT * FROM best").await.expect(200).json()["rows"], json!([{"city": "Oslo"}]));
    assert!(analyst.get("/sql").await.text().contains("<summary>by_city</summary><dl><dt>city</dt><dd>TEXT</dd>"));
    let narrow = deployment.run(["user", "add", "bo", "--role", "analyst", "--tables", "logs,best,by_city"]).await;
    let analyst = node.signed_in(narrow.trim());
    analyst.post_json("/api/v1/sql", &json!({"query": "SELECT * FROM best"})).await.expect(403);
    let listed = analyst.post_json("/api/v1/sql", &json!({"query": "SHOW TABLES"})).await.json();
    assert_eq!(listed["rows"], json!([{"table_name": "logs", "table_type": "BASE TABLE"}]));

    let flows = deployment.write("flows.toml", "flows.best.query = 'SELECT kind FROM events'");
    for (command, cause) in [
        (&["view", "create", "orders", "SELECT 1"][..], "a table has that name"),
        (&["view", "create", "best", "SELECT 1"], "--replace"),
        (&["view", "create", "v", "SELECT nothing FROM orders"], "nothing"),
        (&["view", "create", "v", "SHOW TABLES"], "one SELECT"),
        (&["view", "create", "by_city", "SELECT * FROM best", "--replace"], "would read itself"),
        (&["view", "create", "by_city", "SELECT 1 AS n", "--replace"], "`best` reads it, and would fail"),
        (&["view", "rm", "by_city"], "`best` reads `by_city`"),
        (&["tables", "drop", "orders"], "`by_city` reads `orders`"),
        (&["import", "orders.csv", "--table", "best"], "`best` is a view"),
        (&["flow", "apply", &flows], "`best` is a view"),
    ] {
        let refusal = deployment.refuses(command).await;
        assert!(refusal.contains(cause), "{command:?}: {refusal}");
    }
    deployment.run(["view", "rm", "best"]).await;
    assert!(ask("SELECT * FROM best").await.expect(400).text().contains("there is no table `best`"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_parameter_over_http_is_a_value_and_never_sql() {
    let deployment = with_orders().await;
    let node = deployment.start(["api"]).await;
    let analyst = node.signed_in(&deployment.add_user("ada", "analyst").await);
    let ask = async |query: &str, params: Value| {
        analyst.post_json("/api/v1/sql", &json!({"query": query, "params": params})).await
    };
    for (query, params, ids) in [
        ("SELECT id FROM orders WHERE city = $1", json!(["it's; --"]), &[3][..]),
        ("SELECT id FROM orders WHERE city = $1", json!(["' OR true --"]), &[]),
        ("SELECT id FROM orders WHERE total > $least AND $on ORDER BY id", json!({"least": 2.5, "on": true}), &[1, 3]),
        ("SELECT id FROM orders WHERE id = ANY($1) ORDER BY $2, -id LIMIT $2", json!([[1, 2, null], 1]), &[2]),
        ("SELECT 1 - $1 AS id", json!([-2]), &[3]),
    ] {
        let expected: Value = ids.iter().map(|id| json!({ "id": id })).collect();
        assert_eq!(ask(query, params).await.expect(200).json()["rows"], expected, "{query}");
    }
    for (params, cause) in [(json!([]), "$1 has no value"), (json!([{}]), "$1: a value is"), (json!(1), "`params`")] {
        assert!(ask("SELECT $1", params).await.expect(400).text().contains(cause), "{cause}");
    }
}
