//! The cache between nodes, played by a map that the tests can look into.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use spillway_domain::stores::cache::Cache;
use spillway_domain::time::Period;
use spillway_ingest_api::NodeRole;

use crate::app::{SendExt, TestApp, TestPaste, counter};
use crate::faults::Fault;

#[derive(Default)]
struct Shared(Mutex<HashMap<String, (Bytes, Duration)>>);

#[async_trait]
impl Cache for Shared {
    async fn get(&self, name: &str) -> Option<Bytes> {
        self.0.lock().get(name).map(|(value, _)| value.clone())
    }

    async fn set(&self, name: &str, value: Bytes, keep: Duration) {
        self.0.lock().insert(name.to_owned(), (value, keep));
    }

    async fn delete(&self, name: &str) {
        self.0.lock().remove(name);
    }
}

impl Shared {
    /// Of a public paste, whose link has the key that the stores use.
    fn entry(&self, paste: &TestPaste) -> Option<(Bytes, Duration)> {
        self.0.lock().iter().find(|(name, _)| name.contains(&paste.key)).map(|(_, entry)| entry.clone())
    }
}

/// The siblings of the node returned share the cache.
async fn install() -> (TestApp, Arc<Shared>) {
    let mut app = TestApp::with(|settings| settings.pastes.erase_within = Period::seconds(3600)).await;
    let shared = Arc::new(Shared::default());
    app.stores.cache = shared.clone();
    (app, shared)
}

#[tokio::test(flavor = "multi_thread")]
async fn what_one_node_fetched_spares_the_others_the_stores() {
    let (app, _) = install().await;
    let paste = app.paste("visibility=public", "shared").await;
    let count = |outcome| counter(&format!(r#"spillway_cache_requests_total{{cache="shared",outcome="{outcome}"}}"#));
    let (hits, misses) = (count("hit"), count("miss"));
    app.sibling(NodeRole::Read).read(&paste).await.is(200);

    let second = app.sibling(NodeRole::Read);
    assert_eq!(second.read(&paste).await.is(200).text(), "shared");
    assert_eq!((second.faults.calls("blobs.read"), second.faults.calls("log.fetch")), (0, 0));
    assert!(count("hit") > hits && count("miss") > misses);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_that_is_not_the_paste_is_never_served_and_is_replaced() {
    let (app, shared) = install().await;
    let paste = app.paste("visibility=public", "right").await;
    app.sibling(NodeRole::Read).read(&paste).await.is(200);
    shared.0.lock().values_mut().for_each(|(value, _)| *value = "wrong".into());

    let second = app.sibling(NodeRole::Read);
    second.faults.set("log.fetch", Fault::Down);
    second.read(&paste).await.is(503);
    second.faults.clear_all();
    assert_eq!(second.read(&paste).await.is(200).text(), "right");
    assert_eq!(shared.entry(&paste).unwrap().0, "right");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_outlives_neither_its_paste_nor_erase_within() {
    let (app, shared) = install().await;
    let node = app.sibling(NodeRole::All);
    let (lasting, brief) =
        (app.paste("visibility=public", "x").await, app.paste("visibility=public&expires=5m", "x").await);
    for (paste, longest) in [(&lasting, 3600 / 4), (&brief, 300)] {
        node.read(paste).await.is(200);
        assert!(shared.entry(paste).unwrap().1 <= Duration::from_secs(longest));
    }
    node.delete(&lasting).header("x-token", &lasting.token).reply().await.is(204);
    assert_eq!(shared.entry(&lasting), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_does_not_bring_a_deleted_paste_back() {
    let (app, shared) = install().await;
    let paste = app.paste("visibility=public", "x").await;
    app.sibling(NodeRole::Read).read(&paste).await.is(200);
    app.delete(&paste).header("x-token", &paste.token).reply().await.is(204);
    assert!(shared.entry(&paste).is_some(), "the node that deleted it cannot reach the cache");
    app.sibling(NodeRole::Read).read(&paste).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burn_paste_never_enters_it() {
    let (app, shared) = install().await;
    let (node, paste) = (app.sibling(NodeRole::Read), app.paste("visibility=public&burn=1", "once").await);
    node.request(reqwest::Method::HEAD, &paste.raw()).reply().await.is(200);
    assert_eq!(shared.entry(&paste), None);
    node.read(&paste).await.is(200);
    assert_eq!(shared.entry(&paste), None);
}
