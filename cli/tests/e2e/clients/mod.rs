//! Our own client, and other pastebins' real ones.

mod encrypted;
mod others;
mod ours;

use std::sync::Arc;

use tempfile::TempDir;

use crate::support::{Client, Command, Deployment, Process};

const TEXT: &str = "a=b&c+d%20 \"नमस्ते\" 😀\n\n\tlast line";
const BYTES: &[u8] = b"\xef\xbb\xbfa=b&c+d%20\r\n--boundary\r\n\0\xff\xfe \n\n";

/// A running node, and someone's home folder on the same machine.
struct ClientFixture {
    deployment: Deployment,
    api: Client,
    home: Arc<TempDir>,
    node: Process,
}

impl ClientFixture {
    async fn new() -> Self {
        Self::at(Deployment::embedded()).await
    }

    async fn at(deployment: Deployment) -> Self {
        let node = deployment.start(["api"]).await;
        Self { deployment, api: Client::clone(&node), home: Arc::new(TempDir::new().unwrap()), node }
    }

    /// Keeps a command away from the files and tokens of whoever runs the tests.
    fn at_home(&self, command: Command) -> Command {
        let folders = [("CONFIG", ".config"), ("DATA", ".local/share"), ("STATE", ".local/state")];
        let command = command.env("HOME", self.home.path()).env("POSTHASTE_TOKEN", "").env("PYTHONUTF8", "1");
        folders.into_iter().fold(command, |command, (kind, folder)| {
            command.env(&format!("XDG_{kind}_HOME"), self.home.path().join(folder))
        })
    }

    /// The key in the first link to this node that a client printed.
    #[track_caller]
    fn key_in(&self, printed: &str) -> String {
        let link = printed.split_whitespace().find_map(|word| word.strip_prefix(&self.api.url));
        let name = link.unwrap_or_else(|| panic!("no link in {printed:?}")).rsplit('/').next().unwrap();
        name.split('.').next().unwrap().to_owned()
    }

    async fn describe(&self, key: &str) -> serde_json::Value {
        self.api.get(&format!("/api/v1/pastes/{key}")).await.expect(200).json()
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_body_is_in_memcached_from_its_first_read_until_its_delete() {
    let fixture = ClientFixture::at(Deployment::cluster().await).await;
    let (cache, text) = (fixture.deployment.stores().await.cache, vec![b'x'; 1 << 20]);
    // A busy machine may make the node give up on the cache, which costs only speed.
    crate::support::until("a body was cached and then forgotten", async || {
        let paste = fixture.api.upload(text.clone()).await;
        let name = format!("body:{}", fixture.deployment.stored_key(&paste.key).await);
        assert!(fixture.api.read(&paste.key).await == text);
        let was_cached = cache.get(&name).await.is_some_and(|body| body == text);
        fixture.api.delete(&paste).await.expect(204);
        was_cached && cache.get(&name).await.is_none()
    })
    .await;
}
