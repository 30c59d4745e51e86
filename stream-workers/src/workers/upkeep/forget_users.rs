//! Carries out all pending requests to forget users in one rewrite of the lake, and later takes them off the list.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use spillway_analytics::forget::{self, Mask, mask_tables, record_rewrites};
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::privacy::forgetting::{self, Forgotten};
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Period};
use spillway_domain::{StoreError, StoreResult, Stores};
use tokio_util::task::AbortOnDropHandle;

use super::snapshots::SnapshotManager;
use crate::coordination::Lease;
use crate::flow_catalog::Catalog;
use crate::flow_catalog::FlowPlanner;

const LEASE: &str = "forgetting";
const LEASE_TERM: Duration = Duration::from_secs(15);
/// An event may wait this long on a node's disk before it reaches the log.
const LATE_EVENTS: Period = Period::seconds(24 * 60 * 60);
/// How many lease terms, about an hour in all, `maintain` waits for a worker's rewrite to end.
const MAX_WAITS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Once a request has waited for half of `pastes.erase_within`, which leaves the other half for the rewrite.
    WhenDue,
    Now,
}

/// The requests to forget users that the lake has yet to carry out.
pub(crate) struct PendingRewrite {
    requests: Forgotten,
    /// The ids of all requests on the list, done or not.
    listed: BTreeSet<String>,
    is_first_after_upgrade: bool,
}

impl PendingRewrite {
    pub(crate) async fn load(stores: &Stores, lake: &Lake) -> LakeResult<PendingRewrite> {
        let rewrites = forget::rewrites(lake).await?;
        let mut requests = Forgotten::load(stores).await?;
        let listed = requests.requests().map(|request| request.id.clone()).collect();
        requests.retain(|request| rewrites.as_ref().is_none_or(|rewrites| !rewrites.done.contains(&request.id)));
        Ok(PendingRewrite { requests, listed, is_first_after_upgrade: rewrites.is_none() })
    }

    /// How many requests were made before this time.
    pub fn made_before(&self, time: Timestamp) -> usize {
        self.requests.requests().filter(|request| request.made_at < time).count()
    }

    fn is_due(&self, urgency: Urgency, erase_within: Period) -> bool {
        let (gathered_since, now) = (Period(erase_within.0 / 2).before(time::now()), time::now());
        // A request that is dated in the future was made by a clock that has since been put right.
        let has_waited = |at: Timestamp| urgency == Urgency::Now || at < gathered_since || at > now;
        self.is_first_after_upgrade || self.requests.requests().any(|request| has_waited(request.made_at))
    }
}

/// Takes users' names out of the tables, their history and the snapshots.
#[derive(Clone)]
pub struct UserForgetter {
    pub(crate) stores: Stores,
    pub(crate) lake: Lake,
    pub(crate) planner: FlowPlanner,
    pub(crate) erase_within: Period,
}

impl UserForgetter {
    pub(crate) async fn run(&self, urgency: Urgency) -> LakeResult<()> {
        for _ in 0..MAX_WAITS {
            let pending = PendingRewrite::load(&self.stores, &self.lake).await?;
            if !pending.is_due(urgency, self.erase_within) {
                return self.discard_spent_requests(&pending).await;
            }
            if let Some(lease) = Lease::acquire(&self.stores.index, LEASE, LEASE_TERM).await? {
                // The rewrite is its own task, so that long computing does not hold up the lease's renewal.
                let rewrite = AbortOnDropHandle::new(tokio::spawn(self.clone().rewrite(urgency)));
                return lease.during(rewrite).await?.map_err(StoreError::refused)?;
            }
        }
        Err(LakeError::invalid("another process has been rewriting the lake for an hour: try again later"))
    }

    async fn rewrite(self, urgency: Urgency) -> LakeResult<()> {
        // Loaded again, since the lease's last holder may have done the rewrite.
        let pending = PendingRewrite::load(&self.stores, &self.lake).await?;
        if !pending.is_due(urgency, self.erase_within) {
            return Ok(());
        }
        let has_account = pending.requests.requests().any(|request| request.account.is_some());
        let mask = Mask::new(&self.stores, pending.requests, pending.is_first_after_upgrade);
        // A step that fails does not stop the other steps, but leaves the requests pending.
        let mut outcome = self.record_flows_columns().await.and(mask_tables(&self.lake, &mask).await);
        // After the tables, so that a snapshot which is begun from here on has nothing to copy but masked files.
        outcome = outcome.and(SnapshotManager { stores: &self.stores, lake: &self.lake }.mask(&mask).await);
        if has_account {
            self.stores.index.scrub().await?;
        }
        outcome?;
        record_rewrites(&self.lake, pending.listed).await
    }

    /// Records in each flow's table which columns copy a name, which a flow not run since an upgrade has yet to do.
    async fn record_flows_columns(&self) -> LakeResult<()> {
        let flows: Vec<_> = Catalog::load(&self.stores).await?.flows().filter(|it| !it.name.is_built_in()).collect();
        for flow in flows {
            match self.planner.open(&flow).await {
                Ok(_) | Err(LakeError::Invalid(_) | LakeError::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn discard_spent_requests(&self, pending: &PendingRewrite) -> LakeResult<()> {
        // Nothing says when a foreign topic has dropped a record, and a new flow may read it from its start.
        if pending.listed.is_empty() || !Catalog::load(&self.stores).await?.sources.is_empty() {
            return Ok(());
        }
        let spent_before = LATE_EVENTS.before(self.oldest_in_log().await?);
        let is_done = |id: &String| pending.listed.contains(id) && pending.requests.requests().all(|it| it.id != *id);
        Ok(forgetting::discard_requests(&self.stores, |it| it.until < spent_before && is_done(&it.id)).await?)
    }

    /// When the log's oldest record was appended; or now, if the log is empty.
    async fn oldest_in_log(&self) -> StoreResult<Timestamp> {
        let (log, mut oldest) = (&*self.stores.log, time::now());
        for topic in Topic::OWN {
            let state = log.describe(topic).await?;
            for (partition, held) in state.held.into_iter().filter(|(_, held)| !held.is_empty()) {
                let records = log.read(topic, partition, held.start..held.start + 1).await?.unwrap_or_default();
                oldest = records.iter().map(|record| record.appended_at).fold(oldest, Timestamp::min);
            }
        }
        Ok(oldest)
    }
}
