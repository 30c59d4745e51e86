//! What goes in comes out, byte for byte, from any node.

use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::json;
use spillway_domain::paste::MAX_PASTE_BYTES;

use crate::support::{Client, Contents, Deployment, Reply, repository, until};

const FILES: usize = 200;
const AT_ONCE: usize = 16;

on_both_profiles!(
    source_files_read_back_at_once_and_after_a_restart,
    a_paste_reads_back_on_another_node_before_any_worker_has_run,
);

#[derive(Debug, Clone, Copy)]
enum Way {
    Raw,
    Multipart,
    Json,
}

async fn source_files_read_back_at_once_and_after_a_restart(deployment: Deployment) {
    let files = source_files();
    let node = deployment.start(["up"]).await;
    let uploads = files.iter().flat_map(|text| [Way::Raw, Way::Multipart, Way::Json].map(|way| (way, text)));
    let upload_and_read = async |(way, text): (Way, &String)| {
        let key = upload(&node, way, text).await.uploaded().key;
        assert!(node.read(&key).await == text, "{key}, sent as {way:?}");
        (key, text.clone())
    };
    let pastes: Vec<_> = stream::iter(uploads).map(upload_and_read).buffer_unordered(AT_ONCE).collect().await;
    node.stop().await;

    let node = deployment.start(["up"]).await;
    let read = async |(key, text): &(String, String)| assert!(node.read(key).await == text, "{key}");
    stream::iter(&pastes).for_each_concurrent(AT_ONCE, read).await;
    node.stop().await;

    deployment.run(["maintain"]).await;
    assert_eq!(deployment.count("pastes").await, 3 * FILES as u64);
    assert_eq!(deployment.count("events WHERE kind = 'read'").await, 2 * 3 * FILES as u64);
}

async fn a_paste_reads_back_on_another_node_before_any_worker_has_run(deployment: Deployment) {
    let (writer, reader) =
        tokio::join!(deployment.start(["api", "--role", "write"]), deployment.start(["api", "--role", "read"]));
    let small = writer.upload("from one node to another").await;
    assert_eq!(reader.read(&small.key).await, "from one node to another");

    let largest = "x".repeat(MAX_PASTE_BYTES);
    for way in [Way::Raw, Way::Multipart, Way::Json] {
        let key = upload(&writer, way, &largest).await.uploaded().key;
        assert!(reader.read(&key).await == largest, "{way:?}");
        assert!(upload(&writer, way, &format!("{largest}x")).await.expect(413).text().contains("1,048,576"));
    }

    let brief = writer.upload_with("expires=1s", "brief").await;
    until("the paste has expired", async || reader.get(&format!("/raw/{}", brief.key)).await.status == 404).await;
    assert_eq!(deployment.consumer("paste-writer").await["lag"], 5);
    assert_eq!(objects_holding(&deployment, "from one node to another").await, 0);

    reader.stop().await;
    let worker = deployment.start(["worker"]).await;
    deployment.drained().await;
    worker.stop().await;
    writer.stop().await;
    assert_eq!(objects_holding(&deployment, "from one node to another").await, 1);
}

async fn objects_holding(deployment: &Deployment, text: &str) -> usize {
    Contents::of(deployment).await.holding(text).iter().filter(|place| place.starts_with("blobs/")).count()
}

async fn upload(node: &Client, way: Way, text: &str) -> Reply {
    let request = match way {
        Way::Raw => node.request(Method::POST, "/").body(text.to_owned()),
        Way::Multipart => {
            let file = Part::bytes(text.as_bytes().to_vec()).file_name("source");
            node.request(Method::POST, "/").multipart(Form::new().part("file", file))
        }
        Way::Json => node.request(Method::POST, "/api/v1/pastes").json(&json!({ "text": text })),
    };
    Reply::to(request).await.unwrap()
}

/// This repository's own: Rust, shell, SQL, Python, Avro schemas and more.
fn source_files() -> Vec<String> {
    let folders = ["compose", "schemas", "domain", "backends", "ingest-api", "stream-workers", "analytics", "cli"];
    let paths = folders.iter().flat_map(|folder| files_in(&repository().join(folder)));
    let texts = paths.filter_map(|path| String::from_utf8(std::fs::read(path).unwrap()).ok());
    let files: Vec<String> = texts.filter(|text| (1..=MAX_PASTE_BYTES).contains(&text.len())).take(FILES).collect();
    assert_eq!(files.len(), FILES);
    files
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
