//! Finds live pastes, their revisions and their bodies through this node's caches, and evicts the pastes that are removed.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::files::Manifest;
use spillway_domain::paste::{KEY_SPACE, LinkCipher, LinkKey, Paste, PasteId, PasteKey, Permutation};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::{Index, PasteRow};
use spillway_domain::{StoreResult, Stores, UserName, lifecycle, time};

use super::body_cache::BodyCache;
use super::liveness::Liveness;
use super::revision::Revision;
use super::wanted::Wanted;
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

    /// A paste that is neither removed nor expired, as of its newest revision, whoever may read it.
    pub async fn find(&self, key: PasteKey) -> HttpResult<Option<Arc<PasteRow>>> {
        Ok(match self.find_stored(key).await? {
            Some(edit) if edit.paste.revision_of.is_some() => None,
            // Boxed, so that a plain read does not carry its state.
            Some(row) if row.head.is_some() => Box::pin(self.revision(key, None)).await?.map(|newest| newest.row),
            row => row,
        })
    }

    /// One revision of a live paste; by default the newest. One that another node has just made is found too.
    pub async fn revision(&self, key: PasteKey, number: Option<u32>) -> HttpResult<Option<Revision>> {
        if let found @ Some(_) = self.by_cached_head(key, number).await? {
            return Ok(found);
        }
        self.forget(key);
        self.by_cached_head(key, number).await
    }

    /// The newest revision as of this call, which an edit must start from.
    pub async fn newest_now(&self, key: PasteKey) -> HttpResult<Option<Revision>> {
        self.forget(key);
        self.revision(key, None).await
    }

    /// All of a paste's revisions, newest first.
    pub async fn revisions(&self, row: &PasteRow) -> HttpResult<Vec<Revision>> {
        let head = row.history();
        let lookups =
            stream::iter(head.revisions().rev()).map(|(number, _)| self.by_cached_head(row.paste.key, Some(number)));
        lookups.buffered(LOOKUPS_AT_ONCE).try_filter_map(async |found| Ok(found)).try_collect().await
    }

    async fn by_cached_head(&self, key: PasteKey, number: Option<u32>) -> HttpResult<Option<Revision>> {
        let Some(whole) = self.find_stored(key).await? else { return Ok(None) };
        // An edit that was never acknowledged can be erased as the paste writer settles it. It then counts for nothing.
        let head = whole.history();
        for (_, key) in head.revisions().rev().filter(|&(it, _)| number.is_none_or(|wanted| it == wanted)) {
            if let Some(stored) = self.find_stored(key).await? {
                return Ok(Some(Revision::of(&whole, stored)));
            }
        }
        Ok(None)
    }

    async fn find_stored(&self, key: PasteKey) -> HttpResult<Option<Arc<PasteRow>>> {
        let row = self.liveness.find(key).await?;
        let row = row.filter(|row| row.paste.expires_at.is_none() || !row.paste.is_expired(time::now()));
        if row.is_none() {
            Box::pin(self.bodies.evict(key)).await;
        }
        Ok(row)
    }

    /// Refuses a revision that has gone since it was found. `revision` is either of a [`Revision`]'s pastes.
    pub async fn require_alive(&self, revision: &Paste) -> HttpResult<()> {
        let whole = self.find_stored(revision.whole_key()).await?.ok_or_else(Problem::no_paste)?;
        match &whole.head {
            // No 404, since the paste itself is alive.
            Some(head) if revision.revision() <= head.last() && head.key_of(revision.revision()).is_none() => {
                Err(Problem::unavailable("that revision has just been deleted: try again"))
            }
            _ => Ok(()),
        }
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

    /// The revision that a client names. One that the paste does not have costs a read of the index, and counts as a miss.
    pub async fn find_revision(
        &self,
        request: &HttpRequest,
        key: PasteKey,
        number: Option<u32>,
        reader: Option<&UserName>,
    ) -> HttpResult<Revision> {
        match (self.limits.limit_misses(request, reader, async || self.revision(key, number).await).await, number) {
            (Err(problem), Some(number)) if problem.status == StatusCode::NOT_FOUND => {
                Err(Problem::no_revision(number))
            }
            (outcome, _) => outcome,
        }
    }

    /// `None` if the revision is not one of files.
    pub async fn manifest(&self, stored: &PasteRow, request: &HttpRequest) -> HttpResult<Option<Manifest>> {
        if stored.paste.files_size.is_none() {
            return Ok(None);
        }
        Ok(Manifest::decode(&stored.paste, &self.bytes(Wanted { row: stored, file: None }, request).await?)?)
    }

    pub(super) async fn bytes(&self, wanted: Wanted<'_>, request: &HttpRequest) -> HttpResult<Bytes> {
        if let Some(cached) = self.bodies.get(wanted.id(), request).await {
            return cached;
        }
        // Boxed, so that a hit does not carry the state of a fetch.
        let (bytes, paste) = (Box::pin(self.bodies.fill(wanted, request)).await, &wanted.row.paste);
        if bytes.is_err() {
            // The paste may have been erased within the last second, and then the right answer is 404.
            self.forget(paste.whole_key());
        }
        // A fetch may take any time, and the paste may have gone meanwhile.
        self.require_alive(paste).await.and(bytes)
    }

    /// Removes a paste with no event. Of concurrent calls on any nodes, one succeeds and the others get 404.
    pub async fn remove(&self, row: &PasteRow) -> HttpResult<()> {
        self.after_removal(row, lifecycle::remove(&*self.index, row).await).await
    }

    /// Makes this node refuse the paste at once.
    pub async fn after_removal(&self, row: &PasteRow, won: StoreResult<bool>) -> HttpResult<()> {
        // Evicts even after a failure, which may have taken effect.
        self.forget(row.paste.key);
        self.evict(&row.paste).await;
        if won? { Ok(()) } else { Err(Problem::no_paste()) }
    }

    /// Makes this node's next read of the paste ask the index.
    pub fn forget(&self, key: PasteKey) {
        self.liveness.forget(key);
    }

    pub async fn evict(&self, paste: &Paste) {
        self.bodies.evict_everywhere(paste).await;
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
