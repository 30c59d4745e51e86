//! Statistics, served from the rollups. An answer is kept until `paste_stats` has another version.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{BoxFuture, try_join_all};
use moka::future::Cache;
use spillway_analytics::rollup::StatsReader;
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::paste::{KEY_SPACE, PasteId, Permutation};
use spillway_domain::services::statistics::{HourStats, MAX_TRENDS, PasteStats, Statistics, Trend};
use spillway_domain::stores::index::{Index, PasteState};
use spillway_domain::{Cause, StoreError, StoreResult, Stores, time};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

/// The most calls in progress. A further call is refused at once.
const MAX_CALLS: usize = 1024;
const QUERIES_AT_ONCE: usize = 2;
const ANSWER_WITHIN: Duration = Duration::from_secs(20);

const ANSWER_CACHE_BYTES: u64 = 16 << 20;
/// The ranking needs a TTL, since it also changes as time passes and as pastes are removed.
const RANKING_TTL: Duration = Duration::from_secs(10);
/// How many of the most read pastes are searched for public pastes.
const MAX_CANDIDATES: usize = 2000;
const LOOKUPS_AT_ONCE: usize = 32;
const UNLISTED_REMEMBERED: u64 = 50_000;

/// The service's queries run on the runtime that creates the service, never on a caller's thread.
pub fn statistics_service(stores: &Stores, lake: &Lake) -> Arc<dyn Statistics> {
    let weigh = |_: &(u64, PasteId), stats: &PasteStats| {
        (4 * size_of::<PasteStats>() + stats.hours.capacity() * size_of::<HourStats>()) as u32
    };
    let cache = StatsCache {
        reader: StatsReader::new(lake.clone()),
        index: stores.index.clone(),
        keys: Permutation::new(&stores.install),
        queries: Semaphore::new(QUERIES_AT_ONCE),
        pastes: Cache::builder().max_capacity(ANSWER_CACHE_BYTES).weigher(weigh).build(),
        rankings: Cache::builder().time_to_live(RANKING_TTL).build(),
        unlisted: Cache::new(UNLISTED_REMEMBERED),
    };
    Arc::new(StatsService { cache: Arc::new(cache), calls: Semaphore::new(MAX_CALLS), runtime: Handle::current() })
}

/// Limits how many calls are in progress, and how long each waits.
struct StatsService {
    cache: Arc<StatsCache>,
    calls: Semaphore,
    runtime: Handle,
}

/// Cached answers. The `u64` in a cache's key is the version of `paste_stats`.
struct StatsCache {
    reader: StatsReader,
    index: Arc<dyn Index>,
    keys: Permutation,
    queries: Semaphore,
    pastes: Cache<(u64, PasteId), PasteStats>,
    rankings: Cache<u64, Vec<Trend>>,
    /// Pastes that are gone or not public. Neither can change, so these entries never go stale.
    unlisted: Cache<PasteId, ()>,
}

#[async_trait]
impl Statistics for StatsService {
    async fn paste(&self, id: PasteId) -> StoreResult<PasteStats> {
        let cache = self.cache.clone();
        self.serve(Box::pin(async move { cache.paste(id).await })).await
    }

    async fn trending(&self) -> StoreResult<Vec<Trend>> {
        let cache = self.cache.clone();
        self.serve(Box::pin(async move { cache.trending().await })).await
    }
}

impl StatsService {
    async fn serve<T: Send + 'static>(&self, answer: BoxFuture<'static, LakeResult<T>>) -> StoreResult<T> {
        let unavailable = |cause: Cause| StoreError::unavailable("the lake", cause);
        let _admitted =
            self.calls.try_acquire().map_err(|_| unavailable("too many are asking for statistics".into()))?;
        match timeout(ANSWER_WITHIN, AbortOnDropHandle::new(self.runtime.spawn(answer))).await {
            Ok(Ok(Ok(answer))) => Ok(answer),
            Ok(Ok(Err(LakeError::Store(error)))) => Err(error),
            Ok(Ok(Err(LakeError::Damaged(cause)))) => Err(StoreError::refused(cause)),
            Ok(Ok(Err(error))) => Err(unavailable(error.into())),
            Ok(Err(panic)) => Err(unavailable(panic.into())),
            Err(_) => Err(unavailable(format!("it gave no statistics within {ANSWER_WITHIN:?}").into())),
        }
    }
}

impl StatsCache {
    async fn paste(&self, id: PasteId) -> LakeResult<PasteStats> {
        let view = self.reader.view().await?;
        let work_out = async {
            let _turn = self.queries.acquire().await;
            let stats = view.paste(id).await?;
            LakeResult::Ok(PasteStats { last_accessed: self.index.last_access(self.keys.key(id)).await?, ..stats })
        };
        self.pastes.try_get_with((view.version(), id), work_out).await.map_err(Arc::unwrap_or_clone)
    }

    async fn trending(&self) -> LakeResult<Vec<Trend>> {
        let view = self.reader.view().await?;
        let work_out = async {
            let candidates = {
                let _turn = self.queries.acquire().await;
                view.most_read(time::now(), MAX_CANDIDATES).await?
            };
            let mut trends = Vec::new();
            for some in candidates.chunks(LOOKUPS_AT_ONCE) {
                let lookups: Vec<_> = some.iter().map(|&trend| self.if_listed(trend)).collect();
                trends.extend(try_join_all(lookups).await?.into_iter().flatten());
                if trends.len() >= MAX_TRENDS {
                    break;
                }
            }
            trends.truncate(MAX_TRENDS);
            LakeResult::Ok(trends)
        };
        self.rankings.try_get_with(view.version(), work_out).await.map_err(Arc::unwrap_or_clone)
    }

    /// Keeps only listed pastes. Most pastes are unlisted, and would crowd the public pastes out of the ranking.
    async fn if_listed(&self, trend: Trend) -> StoreResult<Option<Trend>> {
        if !(0..KEY_SPACE).contains(&trend.paste_id) || self.unlisted.get(&trend.paste_id).await.is_some() {
            return Ok(None);
        }
        match self.index.find(self.keys.key(trend.paste_id)).await? {
            PasteState::Stored(row) if row.paste.is_listed() && !row.paste.is_expired(time::now()) => {
                return Ok(Some(trend));
            }
            PasteState::Unknown => {}
            _ => self.unlisted.insert(trend.paste_id, ()).await,
        }
        Ok(None)
    }
}
