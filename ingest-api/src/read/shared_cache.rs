//! Bodies in the cache that nodes share. No entry is served until it matches the index's checksum.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use spillway_domain::paste::PasteKey;
use spillway_domain::settings::Settings;
use spillway_domain::stores::cache::Cache;
use spillway_domain::{Stores, time};

use super::cache_metrics::CacheMetrics;
use super::fetch::count_mismatch;
use super::wanted::{BodyId, Wanted};

/// An entry lives this long at most, at most a quarter of `pastes.erase_within`, and no longer than its paste.
const MAX_TTL: Duration = Duration::from_secs(60 * 60);

pub struct SharedBodyCache {
    cache: Arc<dyn Cache>,
    ttl: Duration,
    metrics: CacheMetrics,
}

impl SharedBodyCache {
    pub fn new(stores: &Stores, settings: &Settings) -> Self {
        let ttl = MAX_TTL.min(settings.pastes.erase_within.0 / 4);
        Self { cache: stores.cache.clone(), ttl, metrics: CacheMetrics::new("shared") }
    }

    pub async fn get(&self, wanted: Wanted<'_>) -> Option<Bytes> {
        let mut found = self.cache.get(&name(wanted.id())).await;
        if found.take_if(|body| !wanted.matches(body)).is_some() {
            count_mismatch();
        }
        self.metrics.count(found)
    }

    pub async fn set(&self, wanted: Wanted<'_>, body: Bytes) {
        let life_left = wanted.row.paste.expires_at.map(|expiry| expiry.duration_since(time::now()).try_into());
        // What is left of an expired paste's life is negative, and so no `Duration`.
        if let Ok(life_left) = life_left.unwrap_or(Ok(Duration::MAX)) {
            self.cache.set(&name(wanted.id()), body, self.ttl.min(life_left)).await;
        }
    }

    pub async fn forget(&self, key: PasteKey) {
        self.cache.delete(&name(BodyId::of(key))).await;
    }
}

fn name(BodyId { key, file_at }: BodyId) -> String {
    file_at.map_or_else(|| ["body:", key.as_str()].concat(), |offset| format!("file:{key}:{offset}"))
}
