//! Whether a paste is in the index and not removed, cached for a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use spillway_domain::StoreResult;
use spillway_domain::paste::PasteKey;
use spillway_domain::stores::index::{Index, PasteRow, PasteState};
use tokio::sync::OnceCell;

/// Half of the 2 s within which every node must refuse a deleted paste.
const TTL: Duration = Duration::from_secs(1);
/// Past this many lookups the cache is cleared, which costs each hot paste one more read of the index.
const MAX_LOOKUPS: usize = 8192;

pub struct Liveness {
    index: Arc<dyn Index>,
    lookups: Mutex<HashMap<PasteKey, Arc<Lookup>>>,
}

/// One read of the index, shared by everyone who asks while it is fresh.
///
/// A lookup enters the map before the read begins, and its answer never does. So once a removal has called
/// [`Liveness::forget`], no read that began earlier can bring the paste back, however late it ends.
struct Lookup {
    began: Instant,
    answer: OnceCell<StoreResult<Option<Arc<PasteRow>>>>,
}

impl Lookup {
    fn is_fresh(&self, now: Instant) -> bool {
        now < self.began + TTL
    }
}

impl Liveness {
    pub fn new(index: Arc<dyn Index>) -> Self {
        Self { index, lookups: Mutex::default() }
    }

    pub async fn find(&self, key: PasteKey) -> StoreResult<Option<Arc<PasteRow>>> {
        self.lookup(key).answer.get_or_init(|| self.ask_index(key)).await.clone()
    }

    pub fn forget(&self, key: PasteKey) {
        self.lookups.lock().remove(&key);
    }

    pub fn tidy(&self) {
        let now = Instant::now();
        let stale: Vec<_> = self.lookups.lock().extract_if(|_, lookup| !lookup.is_fresh(now)).collect();
        drop(stale);
    }

    fn lookup(&self, key: PasteKey) -> Arc<Lookup> {
        let now = Instant::now();
        // Declared first, so that it is freed after the lock is released.
        let _overflow;
        let mut lookups = self.lookups.lock();
        if let Some(lookup) = lookups.get(&key).filter(|lookup| lookup.is_fresh(now)) {
            return Arc::clone(lookup);
        }
        if lookups.len() >= MAX_LOOKUPS {
            _overflow = std::mem::take(&mut *lookups);
        }
        let lookup = Arc::new(Lookup { began: now, answer: OnceCell::new() });
        lookups.insert(key, Arc::clone(&lookup));
        lookup
    }

    /// A miss, a failure or a burn paste goes to the requests already waiting, but is not cached for later requests.
    async fn ask_index(&self, key: PasteKey) -> StoreResult<Option<Arc<PasteRow>>> {
        let state = self.index.find(key).await;
        if !matches!(&state, Ok(PasteState::Stored(row)) if !row.paste.burn) {
            self.forget(key);
        }
        Ok(match state? {
            PasteState::Stored(row) => Some(row.into()),
            PasteState::Unknown | PasteState::Removed => None,
        })
    }
}
