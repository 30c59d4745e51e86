//! The shared cache, spread over memcached nodes.

mod node;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::install::Install;
use spillway_domain::stores::cache::{Cache, NoCache};
use spillway_domain::{StoreResult, settings};

use self::node::{Command, Node, Unanswered};
use super::settings::check_addresses;

/// Part of every name, so that releases which store different values never read each other's.
const FORMAT: u32 = 1;
/// memcached reads a longer ttl as a Unix time.
const MAX_TTL: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Connects to nothing yet.
pub fn open(settings: &settings::Memcached, install: &Install) -> StoreResult<Arc<dyn Cache>> {
    if settings.nodes.is_empty() {
        return Ok(Arc::new(NoCache));
    }
    check_addresses("memcached.nodes", &settings.nodes)?;
    let nodes = settings.nodes.iter().cloned().map(Node::new).collect();
    Ok(Arc::new(Memcached { prefix: format!("{}:{FORMAT}:", install.id), nodes }))
}

struct Memcached {
    prefix: String,
    /// Never empty.
    nodes: Vec<Node>,
}

impl Memcached {
    /// Rendezvous hashing: adding or dropping a node moves only that node's names. A node that is down keeps its names,
    /// since a substitute would hold entries that a later `delete` misses.
    async fn send(&self, name: &str, command: Command<'_>) -> Result<Option<Bytes>, Unanswered> {
        let key = format!("{}{name}", self.prefix);
        let score = |node: &&Node| *blake3::hash(format!("{} {key}", node.address).as_bytes()).as_bytes();
        let node = self.nodes.iter().max_by_key(score).ok_or(Unanswered)?;
        node.send(&key, command).await
    }

    async fn write(&self, name: &str, command: Command<'_>) {
        let outcome = if self.send(name, command).await.is_ok() { "done" } else { "error" };
        metrics::counter!("spillway_cache_writes_total", "cache" => "memcached", "outcome" => outcome).increment(1);
    }
}

#[async_trait]
impl Cache for Memcached {
    async fn get(&self, name: &str) -> Option<Bytes> {
        let answer = self.send(name, Command::Get).await;
        let outcome = match answer {
            Ok(Some(_)) => "hit",
            Ok(None) => "miss",
            Err(Unanswered) => "error",
        };
        metrics::counter!("spillway_cache_requests_total", "cache" => "memcached", "outcome" => outcome).increment(1);
        answer.ok().flatten()
    }

    async fn set(&self, name: &str, value: Bytes, ttl: Duration) {
        let command = match ttl.min(MAX_TTL).as_secs() {
            // To memcached, 0 means for ever.
            0 => Command::Delete,
            seconds => Command::Set { value: &value, seconds: seconds.cast_signed() },
        };
        self.write(name, command).await;
    }

    async fn delete(&self, name: &str) {
        self.write(name, Command::Delete).await;
    }
}
