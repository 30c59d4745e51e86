//! Moves an install by the steps of `docs/operations.md`, while clients read, upload and post events.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use super::{Client, Deployment, PATIENCE, Process, Reply};

/// Clients behind a proxy, and what they were told.
pub struct Traffic {
    /// Where the proxy sends requests.
    node: RefCell<Client>,
    producers_key: String,
    pace: Duration,
    is_over: Cell<bool>,
    /// The key and the text of each paste that readers choose from.
    pub pastes: RefCell<Vec<(String, String)>>,
    pub uploads: Cell<u64>,
    pub reads: Cell<u64>,
    pub failed_reads: RefCell<Vec<String>>,
    pub posted: Cell<u64>,
    /// The longest that a write was refused for.
    pub longest_wait: Cell<Duration>,
}

impl Traffic {
    pub fn new(node: &Client, producers_key: &str, pace: Duration, pastes: Vec<(String, String)>) -> Self {
        let (is_over, uploads, reads, failed_reads, posted, longest_wait) = Default::default();
        let (node, producers_key, pastes) = (node.clone().into(), producers_key.into(), pastes.into());
        Self { node, producers_key, pace, is_over, pastes, uploads, reads, failed_reads, posted, longest_wait }
    }

    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        self.is_over.set(false);
        let work = async {
            let outcome = work.await;
            self.is_over.set(true);
            outcome
        };
        tokio::join!(work, self.keep_reading(), self.keep_reading(), self.keep_writing()).0
    }

    /// Returns the new side's `up`.
    pub async fn follow_move(&self, old: &Deployment, mut old_node: Process, new: &Deployment) -> Process {
        pass(old, new).await;
        old.run(["writes", "pause"]).await;
        pass(old, new).await;
        let new_node = new.start(["up"]).await;
        self.node.replace(Client::clone(&new_node));
        old.run(["fence"]).await;
        new.run(["writes", "resume"]).await;
        pass(old, new).await;
        assert!(old_node.finish().await.status.success());
        new_node
    }

    async fn keep_reading(&self) {
        while !self.is_over.get() {
            let (key, text) = {
                let pastes = self.pastes.borrow();
                // The newest is the likeliest to be in the log alone.
                pastes[if rand::random() { pastes.len() - 1 } else { rand::random_range(0..pastes.len()) }].clone()
            };
            let request = self.node.borrow().request(Method::GET, &format!("/raw/{key}"));
            match Reply::to(request).await {
                Ok(reply) if reply.status == 200 && reply.body == text => self.reads.update(|reads| reads + 1),
                failure => self.failed_reads.borrow_mut().push(format!("{failure:?}")),
            }
            sleep(self.pace).await;
        }
    }

    async fn keep_writing(&self) {
        while !self.is_over.get() {
            let (id, text) = (self.posted.get(), format!("paste {}", rand::random::<u64>()));
            let paste = self.write("/", text.clone()).await.uploaded();
            self.pastes.borrow_mut().push((paste.key, text));
            self.uploads.update(|uploads| uploads + 1);
            // The second is a retry of one from some time ago, which may have gone to the other side.
            let events = [id, id / 2].map(|id| json!({ "kind": "visit", "target": "moving", "event_id": id }));
            self.write("/api/v1/events", json!(events).to_string()).await.expect(202);
            self.posted.set(id + 1);
            sleep(self.pace).await;
        }
    }

    async fn write(&self, path: &str, body: String) -> Reply {
        let began = Instant::now();
        loop {
            let node = self.node.borrow().clone();
            let node = if path == "/" { node } else { node.signed_in(&self.producers_key) };
            let reply = node.post(path, body.clone()).await;
            if reply.status != 503 {
                self.longest_wait.update(|longest| longest.max(began.elapsed()));
                return reply;
            }
            assert!(reply.headers.contains_key("retry-after") && reply.text().contains("paused"), "{reply:?}");
            assert!(began.elapsed() < PATIENCE, "writes stay paused");
            sleep(self.pace).await;
        }
    }
}

async fn pass(old: &Deployment, new: &Deployment) {
    let folder = old.path("backup").display().to_string();
    old.run(["backup", &folder]).await;
    new.run(["restore", &folder]).await;
}
