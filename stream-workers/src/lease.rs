//! One process's turn at a job, kept in the index. It lapses if its holder dies.

use std::sync::Arc;
use std::time::Duration;

use spillway_domain::index::{Index, Shelf, to_document};
use spillway_domain::{StoreError, StoreResult};
use tokio::time::{Instant, sleep, timeout};

const RENEWALS_PER_TERM: u32 = 4;
const ASK_EVERY: Duration = Duration::from_millis(100);
/// A lease that cannot be given back in this time is left to lapse.
const RELEASE_WITHIN: Duration = Duration::from_secs(2);

pub struct Lease {
    index: Arc<dyn Index>,
    name: String,
    holder: String,
    term: Duration,
}

impl Lease {
    /// `None` if another process has it.
    pub async fn take(index: &Arc<dyn Index>, job: &str, term: Duration) -> StoreResult<Option<Self>> {
        let (name, holder) = (format!("lease/{job}"), to_document(&format!("{:016x}", rand::random::<u64>())));
        let is_ours = index.get(Shelf::System, &name).await?.is_none()
            && index.swap(Shelf::System, &name, None, &holder, Some(term)).await?;
        Ok(is_ours.then(|| Self { index: index.clone(), name, holder, term }))
    }

    /// Waits for long enough that a dead holder's lease lapses. `None` if a live one keeps it.
    pub async fn await_turn(index: &Arc<dyn Index>, job: &str, term: Duration) -> StoreResult<Option<Self>> {
        let deadline = Instant::now() + term + term / RENEWALS_PER_TERM;
        loop {
            let lease = Self::take(index, job, term).await?;
            if lease.is_some() || Instant::now() > deadline {
                return Ok(lease);
            }
            sleep(ASK_EVERY).await;
        }
    }

    /// Keeps the lease for as long as `work` takes, then gives it back. If it lapses, the work is dropped.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> StoreResult<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = self.renew() => {
                return Err(StoreError::unavailable("the index", format!("`{}` lapsed before it was renewed", self.name)));
            }
        };
        if !matches!(
            timeout(RELEASE_WITHIN, self.index.delete(Shelf::System, &self.name, &self.holder)).await,
            Ok(Ok(_))
        ) {
            tracing::warn!("the index is unavailable, so `{}` stays taken for up to {:?}", self.name, self.term);
        }
        Ok(outcome)
    }

    /// Ends once the lease is known to be lost. While the index is down, nobody else can take it either.
    async fn renew(&self) {
        loop {
            sleep(self.term / RENEWALS_PER_TERM).await;
            match self.index.swap(Shelf::System, &self.name, Some(&self.holder), &self.holder, Some(self.term)).await {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => tracing::warn!("cannot renew `{}`: {error}", self.name),
            }
        }
    }
}
