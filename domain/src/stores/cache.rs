//! The shared cache: bytes that all nodes see, and can always do without.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

/// Never fails and never waits long: a cache that is down or slow holds nothing.
#[async_trait]
pub trait Cache: Send + Sync {
    /// A name is at most 200 ASCII characters, none of them a space or a control.
    async fn get(&self, name: &str) -> Option<Bytes>;

    /// The entry is gone after `ttl`, or sooner.
    async fn set(&self, name: &str, value: Bytes, ttl: Duration);

    /// A cache that cannot be reached keeps the entry, so only `ttl` bounds how stale one may be.
    async fn delete(&self, name: &str);
}

/// For the embedded profile, and a cluster without memcached.
pub struct NoCache;

#[async_trait]
impl Cache for NoCache {
    async fn get(&self, _: &str) -> Option<Bytes> {
        None
    }

    async fn set(&self, _: &str, _: Bytes, _: Duration) {}

    async fn delete(&self, _: &str) {}
}
