//! One process's exclusive right to a task, kept in the index. It lapses if its holder dies.

use std::sync::Arc;
use std::time::Duration;

use spillway_domain::stores::documents::{Documents, Revision};
use spillway_domain::stores::index::{Collection, Index};
use spillway_domain::{StoreError, StoreResult};
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// Each lease's document holds a random name for its holder.
const LEASES: Documents<String> = Documents::new(Collection::System, Lease::PREFIX);
const RENEWALS_PER_TERM: u32 = 4;
const ASK_EVERY: Duration = Duration::from_millis(100);
/// A lease that cannot be given back in this time is left to lapse.
const RELEASE_WITHIN: Duration = Duration::from_secs(2);

pub struct Lease {
    index: Arc<dyn Index>,
    name: String,
    holder: Revision<String>,
    term: Duration,
    /// Read before the request for the lease, so that the term ends here before the index gives the lease away.
    taken_at: Instant,
}

impl Lease {
    /// Of its document's name.
    pub const PREFIX: &str = "lease/";

    pub async fn is_held(index: &dyn Index, task: &str) -> StoreResult<bool> {
        Ok(LEASES.named(task).get(index).await?.is_some())
    }

    /// `None` if another process holds the lease.
    pub async fn take(index: &Arc<dyn Index>, task: &str, term: Duration) -> StoreResult<Option<Self>> {
        let (name, holder) = (task.to_owned(), Revision::of(format!("{:016x}", rand::random::<u64>())));
        let taken_at = Instant::now();
        let is_ours = !Self::is_held(&**index, task).await?
            && LEASES.named(&name).swap(&**index, None, &holder.value, Some(term)).await?;
        Ok(is_ours.then(|| Self { index: index.clone(), name, holder, term, taken_at }))
    }

    /// Waits for long enough that a dead holder's lease lapses. `None` if a live holder keeps the lease.
    pub async fn acquire(index: &Arc<dyn Index>, task: &str, term: Duration) -> StoreResult<Option<Self>> {
        let deadline = Instant::now() + term + term / RENEWALS_PER_TERM;
        loop {
            let lease = Self::take(index, task, term).await?;
            if lease.is_some() || Instant::now() > deadline {
                return Ok(lease);
            }
            sleep(ASK_EVERY).await;
        }
    }

    /// Renews the lease for as long as `work` takes, then releases it. If the lease lapses, the work is dropped.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> StoreResult<T> {
        let outcome = tokio::select! {
            // The lease is checked first: a process that wakes from a stall must not do more work before that check.
            biased;
            () = self.renew() => {
                return Err(StoreError::unavailable("the index", format!("the lease `{}` lapsed before it was renewed", self.name)));
            }
            outcome = work => outcome,
        };
        let document = LEASES.named(&self.name);
        if !matches!(timeout(RELEASE_WITHIN, document.delete(&*self.index, &self.holder)).await, Ok(Ok(_))) {
            tracing::warn!(
                "the index is unavailable, so the lease `{}` stays taken for up to {:?}",
                self.name,
                self.term
            );
        }
        Ok(outcome)
    }

    /// Ends once the lease may be lost. A holder that cannot reach the index must assume that others can.
    async fn renew(&self) {
        let mut lapses_at = self.taken_at + self.term;
        while let Ok(Some(renewed_at)) = timeout_at(lapses_at, self.renew_once()).await {
            lapses_at = renewed_at + self.term;
        }
    }

    /// When the successful renewal request was sent; `None` if the lease is no longer ours.
    async fn renew_once(&self) -> Option<Instant> {
        loop {
            sleep(self.term / RENEWALS_PER_TERM).await;
            let (sent_at, document) = (Instant::now(), LEASES.named(&self.name));
            match document.swap(&*self.index, Some(&self.holder), &self.holder.value, Some(self.term)).await {
                Ok(is_ours) => return is_ours.then_some(sent_at),
                Err(error) => tracing::warn!("cannot renew the lease `{}`: {error}", self.name),
            }
        }
    }
}
