//! A full disk: a small tmpfs in a mount namespace of the node's own, which needs no privilege and ends with the node.

use std::io::ErrorKind;

use serde_json::json;

use crate::support::{Deployment, eventually, until};

const DISK_BYTES: usize = 24 << 20;
const PASTE_BYTES: usize = 100 << 10;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs user namespaces"]
async fn a_full_disk_refuses_uploads_harms_nothing_stored_and_is_outlived() {
    let deployment = Deployment::embedded();
    let folder = deployment.settings().data_dir.display().to_string();
    let mount = format!(r#"mkdir "$0" && mount -t tmpfs -o size={DISK_BYTES} none "$0" && exec "$@""#);
    let node = deployment.command(["up"]).behind(&["unshare", "-Urm", "sh", "-c", &mount, &folder]).start().await;
    let id = node.id().to_string();
    let inside = |words: &[&str]| {
        deployment.command(words).behind(&["nsenter", "--user", "--mount", "--preserve-credentials", "--target", &id])
    };
    let status = async || inside(&["status", "--json"]).status().await;
    let text = |number: usize| format!("{number:9} ").repeat(PASTE_BYTES / 10);
    let mut keys = Vec::new();
    for number in 0..5 {
        keys.push(node.upload(text(number)).await.key);
    }

    let ballast = format!("/proc/{id}/root{folder}/ballast");
    assert_eq!(std::fs::write(&ballast, vec![1; DISK_BYTES]).unwrap_err().kind(), ErrorKind::StorageFull);
    // SQLite may have room left inside its files.
    let refusal = eventually("an upload is refused", async || match node.post("/", text(keys.len())).await {
        reply if reply.status == 201 => {
            keys.push(reply.uploaded().key);
            Err("it was taken")
        }
        reply => Ok(reply),
    });
    assert!(refusal.await.expect(503).headers.contains_key("retry-after"));
    for (number, key) in keys.iter().enumerate() {
        assert!(node.read(key).await == text(number), "{key}");
    }
    node.logs("will try again").await;
    assert!(inside(&["status"]).fails().await.contains("disk is full"));

    std::fs::remove_file(ballast).unwrap();
    keys.push(node.upload(text(keys.len())).await.key);
    until("the workers have caught up, and `status` says so", async || {
        let status = status().await;
        status["problems"] == json!([]) && status["consumers"].as_array().unwrap().iter().all(|it| it["lag"] == 0)
    })
    .await;
    for (number, key) in keys.iter().enumerate() {
        assert!(node.read(key).await == text(number), "{key}");
    }
    // The refused upload may be there too.
    let query =
        format!("SELECT count(*) - count(DISTINCT paste_id) AS twice, count(*) >= {} AS whole FROM pastes", keys.len());
    assert_eq!(inside(&["sql", &query, "--format", "csv"]).succeeds().await, "twice,whole\n0,true\n");
    node.stop().await;
}
