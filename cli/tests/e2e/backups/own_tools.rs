//! The manual's way for an install that is too large for a folder: `nodetool` and `aws`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use spillway_domain::settings::S3;

use super::files_in;
use crate::flows::rows;
use crate::support::{Command, Deployment, Stack, cassandra, free_address};

const TAG: &str = "monday";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_cluster_is_restored_from_a_snapshot_and_copies_of_its_buckets() {
    let port = free_address().port().to_string();
    let jmx = format!("-Dcassandra.jmx.local.port={port} -Dorg.apache.cassandra.disable_mbean_registration=false");
    let stack = Stack::own_with_java_options(&jmx).await;
    let (old, new) = (Deployment::on(&stack), Deployment::on(&stack));
    old.run(["init"]).await;
    let (key, node) = (old.add_user("ada", "user").await, old.start(["api"]).await);
    let (kept, deleted) = (node.signed_in(&key).upload("kept").await, node.upload("deleted").await);
    node.read(&kept.key).await;
    node.delete(&deleted).await.expect(204);
    node.stop().await;

    let [from, to] = [&old, &new].map(Deployment::settings);
    let keyspace = &from.cassandra.keyspace;
    nodetool(&old, &stack)
        .args(["--host", "127.0.0.1", "--port", &port, "snapshot", "--tag", TAG, keyspace])
        .succeeds()
        .await;
    let session = cassandra(&from.cassandra).await;
    let schema =
        session.query_unpaged(format!("DESCRIBE KEYSPACE {keyspace}"), ()).await.unwrap().into_rows_result().unwrap();
    old.run(["maintain"]).await;

    for (original, copy) in [(&from.s3.pastes_bucket, &to.s3.pastes_bucket), (&from.s3.lake_bucket, &to.s3.lake_bucket)]
    {
        let [original, copy] = [original, copy].map(|bucket| format!("s3://{bucket}"));
        aws(&old, &from.s3).args(["mb", &copy]).succeeds().await;
        aws(&old, &from.s3).args(["sync", "--delete", &original, &copy]).succeeds().await;
    }
    for (.., statement) in schema.rows::<(&str, &str, &str, &str)>().unwrap().map(Result::unwrap) {
        session.query_unpaged(statement.replace(keyspace, &to.cassandra.keyspace), ()).await.unwrap();
    }
    stack.kill("cassandra").await;
    let copies = tables_of(&stack, &to.cassandra.keyspace);
    for (table, copy) in
        tables_of(&stack, keyspace).iter().zip(&copies).filter(|(it, _)| !name_of(it).starts_with("salts-"))
    {
        for file in files_in(table.join("snapshots").join(TAG)) {
            fs::copy(&file, copy.join(name_of(&file))).unwrap();
        }
    }
    stack.restore().await;
    new.run(["init"]).await;
    new.run(["check", "--repair"]).await;

    let node = new.start(["api"]).await;
    assert_eq!(node.signed_in(&key).get("/api/v1/pastes").await.json()["items"][0]["key"], kept.key);
    assert_eq!(node.read(&kept.key).await, "kept");
    node.get(&format!("/raw/{}", deleted.key)).await.expect(404);
    node.upload("new").await;
    node.stop().await;
    new.run(["maintain"]).await;
    let counts = "SELECT count(DISTINCT paste_id) AS pastes, (SELECT sum(reads) FROM paste_stats) AS reads FROM pastes";
    assert_eq!(rows(&new, counts).await, json!([[3, 2]]));
}

/// From the jars of the stack's own node.
fn nodetool(deployment: &Deployment, stack: &Stack) -> Command {
    let process = fs::read_to_string(stack.folder().join("cassandra/pid")).unwrap();
    let line = fs::read_to_string(format!("/proc/{}/cmdline", process.split(' ').next().unwrap())).unwrap();
    let mut words = line.split('\0');
    let java = deployment.program(words.next().unwrap()).args(words.clone().filter(|word| word.starts_with('@')));
    java.args(words.skip_while(|word| *word != "-classpath").take(2)).args(["org.apache.cassandra.tools.NodeTool"])
}

fn aws(deployment: &Deployment, s3: &S3) -> Command {
    let python = std::env::var_os("SPILLWAY_TEST_PYTHON").expect("SPILLWAY_TEST_PYTHON, which compose/stack test sets");
    let command =
        deployment.program(python).args(["-m", "awscli", "--endpoint-url", s3.endpoint.as_ref().unwrap(), "s3"]);
    let (id, secret) = (s3.access_key_id.as_ref().unwrap(), &s3.secret_access_key.as_ref().unwrap().0);
    command.env("AWS_ACCESS_KEY_ID", id).env("AWS_SECRET_ACCESS_KEY", secret).env("AWS_DEFAULT_REGION", &s3.region)
}

/// Their folders, in order of name.
fn tables_of(stack: &Stack, keyspace: &str) -> Vec<PathBuf> {
    let folders = fs::read_dir(stack.folder().join("cassandra/data/data").join(keyspace)).unwrap();
    let mut folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    folders
}

fn name_of(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}
