//! What an operator ordinarily does, under default settings, loses nothing. `faults::operations` deals the same under load.

mod clock;
mod defaults;
mod outages;
mod ownership;
mod replays;
mod restores;
mod retention;

use serde_json::json;

use crate::support::{Client, Contents, Deployment, Uploaded, stored_key};

/// A node's client with a producer's key.
async fn producer(deployment: &Deployment, node: &Client) -> Client {
    node.signed_in(&deployment.add_user(&format!("app-{:08x}", rand::random::<u32>()), "producer").await)
}

async fn post_visits(producer: &Client, count: usize) {
    producer.post_events((0..count).map(|_| json!({ "kind": "visit" }))).await;
}

/// Makes the flow `copy`, of every event.
async fn apply_copy(deployment: &Deployment) {
    let flow = "flows.copy = { from = 'earliest', query = 'SELECT date, event_id FROM events' }";
    deployment.run(["flow", "apply", &deployment.write("copy.toml", flow)]).await;
}

async fn have_bodies(deployment: &Deployment, pastes: impl IntoIterator<Item = &Uploaded>) -> Vec<bool> {
    let (stores, packed) = (deployment.stores().await, Contents::packed_keys(deployment).await);
    pastes.into_iter().map(|paste| packed.contains(&stored_key(&stores, &paste.key))).collect()
}
