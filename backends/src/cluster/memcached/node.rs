//! One memcached: a few connections, a short timeout, and a rest after it fails.

use std::sync::Once;
use std::time::Duration;

use async_memcached::{AsciiProtocol, Client, Error, Status};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

const CONNECTIONS: usize = 16;
/// For a request, with its wait for a connection.
const TIMEOUT: Duration = Duration::from_millis(250);
/// After a failure, one request in this long tries the node, and the others do without it.
const REST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Request<'a> {
    Get,
    Set { value: &'a [u8], seconds: i64 },
    Delete,
}

/// The cause has been logged, once for each outage.
pub struct Unanswered;

pub struct Node {
    pub address: String,
    connections: Semaphore,
    idle: Mutex<Vec<Client>>,
    resting_until: Mutex<Option<Instant>>,
    refusal_told: Once,
}

impl Node {
    pub fn new(address: String) -> Self {
        Self {
            address,
            connections: Semaphore::new(CONNECTIONS),
            idle: Mutex::default(),
            resting_until: Mutex::default(),
            refusal_told: Once::new(),
        }
    }

    pub async fn ask(&self, key: &str, request: Request<'_>) -> Result<Option<Bytes>, Unanswered> {
        // A delete is always tried: skipping it would cost more than speed.
        if !matches!(request, Request::Delete) && self.is_resting() {
            return Err(Unanswered);
        }
        match timeout(TIMEOUT, self.exchange(key, request)).await {
            Ok(Ok(found)) => {
                self.wake();
                return Ok(found);
            }
            Ok(Err(Error::Protocol(status))) => self.refusal_told.call_once(|| {
                tracing::warn!(
                    node = self.address,
                    "memcached refused a request (a full paste needs `-I 2m`): {status}"
                );
            }),
            Ok(Err(error)) => self.rest(&error.to_string()),
            Err(_) => self.rest("it did not answer in time"),
        }
        Err(Unanswered)
    }

    /// A connection goes back only after a whole answer, so no request reads another's.
    async fn exchange(&self, key: &str, request: Request<'_>) -> Result<Option<Bytes>, Error> {
        let _permit = self.connections.acquire().await.map_err(|_| Error::ConnectionClosed)?;
        let idle = self.idle.lock().pop();
        let mut client = match idle {
            Some(client) => client,
            None => Client::new(format!("tcp://{}", self.address)).await?,
        };
        let found = match request {
            Request::Get => client.get(key).await?.map(|value| Bytes::from(value.data.unwrap_or_default())),
            Request::Set { value, seconds } => client.set(key, value, Some(seconds), None).await.map(|()| None)?,
            Request::Delete => match client.delete(key).await {
                Ok(()) | Err(Error::Protocol(Status::NotFound)) => None,
                Err(error) => return Err(error),
            },
        };
        self.idle.lock().push(client);
        Ok(found)
    }

    /// The first caller after a rest gets `false`, and starts the next rest for the others.
    fn is_resting(&self) -> bool {
        match self.resting_until.lock().as_mut() {
            Some(until) if Instant::now() < *until => true,
            Some(until) => {
                *until = Instant::now() + REST;
                false
            }
            None => false,
        }
    }

    fn rest(&self, cause: &str) {
        self.idle.lock().clear();
        if self.resting_until.lock().replace(Instant::now() + REST).is_none() {
            tracing::warn!(node = self.address, "doing without a memcached until it answers: {cause}");
        }
    }

    fn wake(&self) {
        if self.resting_until.lock().take().is_some() {
            tracing::info!(node = self.address, "memcached answers again");
        }
    }
}
