//! Other programs read the lake, and agree with `spillway sql`.

use serde_json::{Value, json};

use super::visit;
use crate::support::{Deployment, until};

/// For each partition, its rows and the sum of one column. `read_partitions.py` asks the same of its readers.
const PARTITIONS: &str = "
    SELECT concat('events/', date, '/', kind) AS part, count(*) AS n, sum(log_offset) AS total FROM events GROUP BY 1
    UNION ALL SELECT concat('logs/', date), count(*), sum(log_offset) FROM logs GROUP BY 1
    UNION ALL SELECT concat('pastes/', date), count(*), sum(paste_id) FROM pastes GROUP BY 1
    UNION ALL SELECT concat('paste_stats/', date), count(*), sum(reads) FROM paste_stats GROUP BY 1
    ORDER BY 1";

on_both_profiles!(other_readers_agree_on_each_partition_before_and_after_compaction);

async fn other_readers_agree_on_each_partition_before_and_after_compaction(deployment: Deployment) {
    let deployment = deployment.with("lake.history", "1ms");
    let producer = deployment.add_user("app", "producer").await;
    visit(&deployment, &producer).await;
    deployment.run(["maintain"]).await;
    visit(&deployment, &producer).await;
    let before = snapshot_and_compare(&deployment, "before").await;
    deployment.run(["maintain"]).await;
    let after = snapshot_and_compare(&deployment, "after").await;

    assert!(after["files"].as_u64() < before["files"].as_u64(), "nothing was compacted");
    assert_eq!(after["sorted_by_paste"], true);
    assert_eq!((&after["codecs"], &after["has_statistics"]), (&json!(["ZSTD"]), &json!(true)));
    deployment.run(["snapshot", "verify", "before"]).await;
}

async fn snapshot_and_compare(deployment: &Deployment, name: &str) -> Value {
    let location = deployment.run(["snapshot", "create", name]).await;
    assert_eq!(location.starts_with("s3://"), deployment.is_cluster());
    let expected = deployment.sql(PARTITIONS).await;
    assert!(expected.as_array().unwrap().len() >= 6, "{expected:#}");
    let found = deployment.python("read_partitions.py", &[location.trim_end()]).await;
    for reader in ["duckdb", "pyarrow", "deltalake"] {
        assert_eq!(found[reader], expected, "{reader}, on the snapshot `{name}`");
    }
    found
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python packages"]
async fn each_reader_finds_the_column_that_a_flow_gained_with_no_option_to_merge() {
    let deployment = Deployment::embedded();
    let (key, node) = (deployment.add_user("app", "producer").await, deployment.start(["api"]).await);
    for (user, columns) in [("early", "kind"), ("late", "kind, user_id")] {
        let flow = format!("[flows.visits]\nfrom = 'earliest'\nquery = 'SELECT {columns} FROM events'\n");
        deployment.run(["flow", "apply", &deployment.write("flows.toml", flow)]).await;
        node.signed_in(&key).post_events([json!({"kind": "visit", "user_id": user})]).await;
        let worker = deployment.start(["worker", "--only", "visits"]).await;
        until("the flow has stored it", async || deployment.consumer("visits").await["lag"] == 0).await;
        worker.stop().await;
    }

    let folder = format!("{}/visits", deployment.run(["snapshot", "create", "s"]).await.trim_end());
    let users = json!([null, "late"]);
    let expected = json!({"files": 2, "schemas": 1, "duckdb": users, "pandas": users, "polars": users});
    assert_eq!(deployment.python("read_column.py", &[&folder, "user_id"]).await, expected);
}
