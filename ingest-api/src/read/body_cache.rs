//! The process cache of bodies and small files. They never change, so this says nothing of whether their paste is alive.

use std::sync::{Arc, Weak};
use std::time::Duration;

use actix_web::HttpRequest;
use bytes::Bytes;
use foldhash::quality::RandomState;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;
use spillway_domain::Stores;
use spillway_domain::paste::{Paste, PasteKey};
use spillway_domain::settings::Settings;

use super::admission::RecentMisses;
use super::cache_metrics::CacheMetrics;
use super::fetch::fetch;
use super::shared_cache::SharedBodyCache;
use super::single_flight::SingleFlight;
use super::wanted::{BodyId, Wanted};
use crate::backpressure::{Class, LARGE_BODY_BYTES, MemoryBudget, Reservation, with_guard};
use crate::http::HttpResult;

/// An entry lives this long at most, and at most a quarter of `pastes.erase_within`.
const MAX_TTL: Duration = Duration::from_secs(10 * 60);
const ENTRY_OVERHEAD_BYTES: usize = 320;

pub struct BodyCache {
    stores: Stores,
    budget: MemoryBudget,
    cache: Cache<BodyId, Arc<Entry>, RandomState>,
    misses: RecentMisses,
    fetches: SingleFlight<BodyId, HttpResult<Arc<Entry>>>,
    metrics: CacheMetrics,
    shared: SharedBodyCache,
}

impl BodyCache {
    pub fn new(stores: Stores, settings: &Settings, budget: MemoryBudget) -> Self {
        let weigh =
            |_: &_, entry: &Arc<Entry>| (entry.body.len() + ENTRY_OVERHEAD_BYTES).try_into().unwrap_or(u32::MAX);
        let cache = Cache::builder()
            .max_capacity(settings.api.cache_bytes.as_u64())
            .weigher(weigh)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(MAX_TTL.min(settings.pastes.erase_within.0 / 4))
            .build_with_hasher(RandomState::default());
        Self {
            shared: SharedBodyCache::new(&stores, settings),
            stores,
            budget,
            cache,
            misses: RecentMisses::new(),
            fetches: SingleFlight::new(),
            metrics: CacheMetrics::new("process"),
        }
    }

    pub async fn get(&self, id: BodyId, request: &HttpRequest) -> Option<HttpResult<Bytes>> {
        Some(self.metrics.count(self.cache.get(&id).await)?.body_for_reply(&self.budget, request))
    }

    /// After a miss. Concurrent misses share one fetch. A body is cached from its second read, and a burn paste never is.
    pub async fn fill(&self, wanted: Wanted<'_>, request: &HttpRequest) -> HttpResult<Bytes> {
        if wanted.row.paste.burn {
            return self.fetch(wanted, request).await?.body_for_reply(&self.budget, request);
        }
        let id = wanted.id();
        let (share, is_repeat) = (self.fetches.join(id), self.misses.is_repeat(id));
        let entry = share.answer.get_or_init(|| self.fetch(wanted, request)).await.clone()?;
        if wanted.is_too_large_to_cache() {
            // While any reply holds the file, further readers share that copy.
            return Ok(with_guard(entry.body_for_reply(&self.budget, request)?, share));
        }
        if is_repeat {
            // Boxed, so that a first read does not carry its state.
            Box::pin(self.cache.entry(id).or_insert(entry.clone())).await;
        }
        entry.body_for_reply(&self.budget, request)
    }

    /// A paste's other revisions and its packed files are left to expire: nothing asks for them any more.
    pub async fn evict(&self, key: PasteKey) {
        self.cache.invalidate(&BodyId::of(key)).await;
    }

    /// Called by the node that removed the paste. If the shared cache misses the delete, its entry still expires.
    pub async fn evict_everywhere(&self, paste: &Paste) {
        self.evict(paste.key).await;
        if !paste.burn {
            self.shared.forget(paste.key).await;
        }
    }

    pub async fn tidy(&self) {
        self.cache.run_pending_tasks().await;
    }

    async fn fetch(&self, wanted: Wanted<'_>, request: &HttpRequest) -> HttpResult<Arc<Entry>> {
        let _reservation = self.budget.reserve(Class::Reads, request, wanted.size())?;
        let is_shared = !wanted.row.paste.burn && !wanted.is_too_large_to_cache();
        let body = if is_shared { self.through_shared(wanted).await? } else { fetch(&self.stores, wanted).await? };
        Ok(Arc::new(Entry { body, reservation: Mutex::default() }))
    }

    async fn through_shared(&self, wanted: Wanted<'_>) -> HttpResult<Bytes> {
        if let Some(body) = self.shared.get(wanted).await {
            // It may be a slice of a larger buffer, which this cache would keep without weighing it.
            return Ok(Bytes::copy_from_slice(&body));
        }
        let body = fetch(&self.stores, wanted).await?;
        self.shared.set(wanted, body.clone()).await;
        Ok(body)
    }
}

struct Entry {
    body: Bytes,
    reservation: Mutex<Weak<Reservation>>,
}

impl Entry {
    /// A slow reader keeps a body in memory after the cache has dropped it, so it counts as in flight while any
    /// reply holds it. It counts once: a viral paste costs its size, not its size for each reader.
    fn body_for_reply(&self, budget: &MemoryBudget, request: &HttpRequest) -> HttpResult<Bytes> {
        if self.body.len() < LARGE_BODY_BYTES {
            return Ok(self.body.clone());
        }
        let mut shared = self.reservation.lock();
        let reservation = match shared.upgrade() {
            Some(reservation) => reservation,
            None => Arc::new(budget.reserve(Class::Reads, request, self.body.len())?),
        };
        *shared = Arc::downgrade(&reservation);
        Ok(with_guard(self.body.clone(), reservation))
    }
}
