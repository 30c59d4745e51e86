//! Probes each store with a harmless request.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::services::pipeline::{Store, StoreState};
use spillway_domain::settings::Profile;
use spillway_domain::stores::INSTALL;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreError, StoreResult, Stores, time};
use tokio::time::timeout;

/// Long enough that a store that is down usually fails with its own error before this timeout.
pub const PROBE_WITHIN: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub state: StoreState,
    pub cause: String,
    pub since: Timestamp,
}

/// The fault of each store that is not up.
pub type Faults = BTreeMap<Store, Fault>;

impl From<LakeError> for Fault {
    fn from(error: LakeError) -> Self {
        let state = match &error {
            LakeError::Damaged(_) => StoreState::Damaged,
            outage if outage.is_outage() => StoreState::Down,
            _ => StoreState::Refusing,
        };
        Self { state, cause: error.to_string(), since: time::now() }
    }
}

/// Finds which stores are down, refusing or damaged.
#[derive(Clone)]
pub struct StoreProbe {
    pub(crate) stores: Stores,
    pub(crate) lake: Lake,
    pub(crate) profile: Profile,
}

impl StoreProbe {
    pub(crate) async fn faults(&self, within: Duration) -> Faults {
        let ask = |store| async move { (store, async { self.ask(store, within, self.probe(store)).await? }.await) };
        let answers = join_all(Store::ALL.map(ask)).await;
        answers.into_iter().filter_map(|(store, answer)| Some((store, answer.err()?.into()))).collect()
    }

    /// Fails if a store refuses a secret or a bucket, say. A store that is down, or slower than `within`, passes.
    pub async fn check_no_store_refuses(&self, within: Duration) -> Result<(), StoreError> {
        let refusal = self.faults(within).await.into_values().find(|it| it.state == StoreState::Refusing);
        refusal.map_or(Ok(()), |refusal| Err(StoreError::refused(refusal.cause)))
    }

    pub async fn ask<T>(&self, store: Store, within: Duration, call: impl IntoFuture<Output = T>) -> StoreResult<T> {
        let silent = |_| StoreError::unavailable(store.title(self.profile), "it does not answer");
        timeout(within, call).await.map_err(silent)
    }

    async fn probe(&self, store: Store) -> LakeResult<()> {
        let stores = &self.stores;
        match store {
            Store::Log => drop(try_join_all(Topic::OWN.map(|topic| stores.log.check_appendable(topic))).await?),
            Store::Blobs => drop(stores.blobs.serial_mark().await?),
            Store::Index => drop(INSTALL.get(&*stores.index).await?),
            Store::Lake => self.lake.probe().await?,
        }
        Ok(())
    }
}
