//! One fault stays one fault: a flow, a client or a damaged file harms nothing but itself.

mod clients;
mod damage;
mod flows;
mod inputs;

use crate::support::{Client, Deployment, Process};

/// A capped service, and its client with a producer's key.
async fn start_with_producer(deployment: &Deployment, service: &str) -> (Process, Client) {
    let key = deployment.add_user(&format!("app-{:08x}", rand::random::<u32>()), "producer").await;
    let node = deployment.command([service]).capped().start().await;
    let producer = node.signed_in(&key);
    (node, producer)
}

async fn post_logs(producer: &Client, lines: impl IntoIterator<Item = serde_json::Value>) {
    let lines: Vec<String> = lines.into_iter().map(|line| line.to_string()).collect();
    assert_eq!(producer.post("/api/v1/logs", lines.join("\n")).await.expect(202).json()["accepted"], lines.len());
}

/// Each flow is a name and a query.
async fn apply(deployment: &Deployment, flows: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) {
    let define = |name: &str, query: &str| format!("flows.{name} = {{ from = 'earliest', query = {query:?} }}\n");
    let file: String = flows.into_iter().map(|(name, query)| define(name.as_ref(), query.as_ref())).collect();
    deployment.run(["flow", "apply", &deployment.write("flows.toml", file)]).await;
}
