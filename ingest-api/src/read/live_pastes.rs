//! Finds live pastes and their bodies through this node's caches, and evicts the pastes that are removed.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use bytes::Bytes;
use spillway_domain::paste::{KEY_SPACE, LinkCipher, LinkKey, PasteId, PasteKey, Permutation};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::{Index, PasteRow};
use spillway_domain::{StoreResult, Stores, UserName, lifecycle, time};

use super::body_cache::BodyCache;
use super::liveness::Liveness;
use crate::backpressure::MemoryBudget;
use crate::http::{HttpResult, Problem};
use crate::limits::RateLimits;

/// How many lookups run at once for a request that needs many pastes.
pub const LOOKUPS_AT_ONCE: usize = 16;
const TIDY_EVERY: Duration = Duration::from_secs(1);

pub struct LivePastes {
    index: Arc<dyn Index>,
    liveness: Liveness,
    bodies: BodyCache,
    limits: Arc<RateLimits>,
    link_cipher: LinkCipher,
    permutation: Permutation,
}

impl LivePastes {
    pub fn new(stores: &Stores, settings: &Settings, budget: MemoryBudget, limits: Arc<RateLimits>) -> Self {
        Self {
            index: stores.index.clone(),
            liveness: Liveness::new(stores.index.clone()),
            bodies: BodyCache::new(stores.clone(), settings, budget),
            limits,
            link_cipher: LinkCipher::new(&stores.install),
            permutation: Permutation::new(&stores.install),
        }
    }

    /// The row of a paste that is neither removed nor expired, whoever may read it.
    pub async fn find(&self, key: PasteKey) -> HttpResult<Option<Arc<PasteRow>>> {
        let row = self.liveness.find(key).await?;
        let row = row.filter(|row| row.paste.expires_at.is_none() || !row.paste.is_expired(time::now()));
        if row.is_none() {
            Box::pin(self.bodies.evict(key)).await;
        }
        Ok(row)
    }

    /// The live paste that a client names, if `reader` may read it. Anything else counts as a miss.
    pub async fn find_readable(
        &self,
        request: &HttpRequest,
        key: LinkKey,
        reader: Option<&UserName>,
    ) -> HttpResult<Arc<PasteRow>> {
        // A key that is never issued, such as that of `favicon.ico`, is no guess and counts no miss.
        if matches!(key, LinkKey::Short(key) if !key.is_fit_to_issue()) {
            return Err(Problem::no_paste());
        }
        let readable = async || Ok(self.find_by_link(key).await?.filter(|row| row.paste.is_readable_by(reader)));
        self.limits.limit_misses(request, reader, readable).await
    }

    /// The live paste with this link, whoever may read it. A paste that has a long key is not found by its short key.
    pub async fn find_by_link(&self, link: LinkKey) -> HttpResult<Option<Arc<PasteRow>>> {
        let Some(key) = self.link_cipher.resolve(link) else { return Ok(None) };
        Ok(self.find(key).await?.filter(|row| row.paste.link == link))
    }

    /// The live paste that the lake knows by `id`, whoever may read it.
    pub async fn find_by_id(&self, id: PasteId) -> HttpResult<Option<Arc<PasteRow>>> {
        if (1..KEY_SPACE).contains(&id) { self.find(self.permutation.key(id)).await } else { Ok(None) }
    }

    pub(super) async fn body(&self, row: &PasteRow, request: &HttpRequest) -> HttpResult<Bytes> {
        if let Some(cached) = self.bodies.get(row.paste.key, request).await {
            return cached;
        }
        // Boxed, so that a hit does not carry the state of a fetch.
        let body = Box::pin(self.bodies.fill(row, request)).await;
        if body.is_err() {
            // The paste may have been erased within the last second, and then the right answer is 404.
            self.liveness.forget(row.paste.key);
        }
        // A fetch may take any time, and the paste may have gone meanwhile.
        self.find(row.paste.key).await?.ok_or_else(Problem::no_paste)?;
        body
    }

    /// Removes a paste with no event. Of concurrent calls on any nodes, one succeeds and the others get 404.
    pub async fn remove(&self, row: &PasteRow) -> HttpResult<()> {
        self.after_removal(row, lifecycle::remove(&*self.index, row).await).await
    }

    /// Makes this node refuse the paste at once.
    pub async fn after_removal(&self, row: &PasteRow, won: StoreResult<bool>) -> HttpResult<()> {
        // Evicts even after a failure, which may have taken effect.
        self.liveness.forget(row.paste.key);
        self.bodies.evict_everywhere(&row.paste).await;
        if won? { Ok(()) } else { Err(Problem::no_paste()) }
    }

    /// Frees expired cache entries. Caches do that only when used, and an idle node must not keep a paste that is gone.
    pub async fn keep_evicting(&self) {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            self.liveness.tidy();
            self.bodies.tidy().await;
        }
    }
}
