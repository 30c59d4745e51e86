//! One memcached server: a pool of connections, a short timeout, and a circuit breaker.

use std::fmt::Display;
use std::sync::Once;
use std::time::Duration;

use async_memcached::{AsciiProtocol, Client, Error, Status};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

const CONNECTIONS: usize = 16;
/// The timeout for a request, including its wait for a connection.
const TIMEOUT: Duration = Duration::from_millis(250);
/// After a failure, one request in this long tries the node, and the others skip it.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Command<'a> {
    Get,
    Set { value: &'a [u8], seconds: i64 },
    Delete,
}

/// The node did not answer. The cause has been logged, once for each outage.
pub struct Unanswered;

pub struct Node {
    pub address: String,
    connections: Semaphore,
    idle: Mutex<Vec<Client>>,
    down_until: Mutex<Option<Instant>>,
    refusal_logged: Once,
}

impl Node {
    pub fn new(address: String) -> Self {
        Self {
            address,
            connections: Semaphore::new(CONNECTIONS),
            idle: Mutex::default(),
            down_until: Mutex::default(),
            refusal_logged: Once::new(),
        }
    }

    pub async fn send(&self, key: &str, command: Command<'_>) -> Result<Option<Bytes>, Unanswered> {
        // A delete is tried even on a node that seems down: skipping it would leave a stale entry.
        if !matches!(command, Command::Delete) && self.is_down() {
            return Err(Unanswered);
        }
        match timeout(TIMEOUT, self.exchange(key, command)).await {
            Ok(Ok(found)) => {
                self.mark_up();
                return Ok(found);
            }
            Ok(Err(Error::Protocol(status))) => self.refusal_logged.call_once(|| {
                tracing::warn!(
                    node = self.address,
                    "memcached refused a request (a full paste needs `-I 2m`): {status}"
                );
            }),
            Ok(Err(error)) => self.mark_down(error),
            Err(_) => self.mark_down("it did not answer in time"),
        }
        Err(Unanswered)
    }

    /// A connection returns to the pool only after a whole answer, so no request reads another's.
    async fn exchange(&self, key: &str, command: Command<'_>) -> Result<Option<Bytes>, Error> {
        let _permit = self.connections.acquire().await.map_err(|_| Error::ConnectionClosed)?;
        let idle = self.idle.lock().pop();
        let mut client = match idle {
            Some(client) => client,
            None => Client::new(format!("tcp://{}", self.address)).await?,
        };
        let found = match command {
            Command::Get => client.get(key).await?.map(|value| Bytes::from(value.data.unwrap_or_default())),
            Command::Set { value, seconds } => client.set(key, value, Some(seconds), None).await.map(|()| None)?,
            Command::Delete => match client.delete(key).await {
                Ok(()) | Err(Error::Protocol(Status::NotFound)) => None,
                Err(error) => return Err(error),
            },
        };
        self.idle.lock().push(client);
        Ok(found)
    }

    /// The first caller after each [`RETRY_INTERVAL`] gets `false`, and starts the next interval for the others.
    fn is_down(&self) -> bool {
        match self.down_until.lock().as_mut() {
            Some(until) if Instant::now() < *until => true,
            Some(until) => {
                *until = Instant::now() + RETRY_INTERVAL;
                false
            }
            None => false,
        }
    }

    fn mark_down(&self, cause: impl Display) {
        self.idle.lock().clear();
        if self.down_until.lock().replace(Instant::now() + RETRY_INTERVAL).is_none() {
            tracing::warn!(node = self.address, "doing without a memcached until it answers: {cause}");
        }
    }

    fn mark_up(&self) {
        if self.down_until.lock().take().is_some() {
            tracing::info!(node = self.address, "memcached answers again");
        }
    }
}
