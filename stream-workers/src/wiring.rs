//! Builds each worker, command and monitor from just the parts that it uses. None of them knows [`Pipeline`].

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use spillway_analytics::repair::highest_paste_id;
use spillway_analytics::source::RegistryClient;
use spillway_analytics::transform::process_pool::TransformPool;
use spillway_analytics::{Lake, LakeError, LakeResult, init_lake};
use spillway_domain::Stores;
use spillway_domain::lifecycle::KeyService;
use spillway_domain::settings::Settings;

use crate::control::apply_flows::FlowApplier;
use crate::control::check::Checker;
use crate::control::check::repair_table::TableRepairer;
use crate::control::maintain::Maintenance;
use crate::control::status::StatusMonitor;
use crate::control::status::stores::DamageCache;
use crate::coordination::{Heartbeat, Policies, Role, StoreProbe, TaskFailures};
use crate::flow_catalog::{FlowPlanner, create_built_in_tables};
use crate::supervisor::Supervisor;
use crate::workers::deduplication::Windows;
use crate::workers::flow::FlowRunner;
use crate::workers::flow::commit::Permits;
use crate::workers::sweeper::Sweeper;
use crate::workers::sweeper::erase_pastes::EraseProgress;
use crate::workers::upkeep::Upkeep;
use crate::workers::upkeep::snapshots::SnapshotManager;

/// One process's stores, and the state that its workers share. Cheap to clone.
#[derive(Clone)]
pub struct Pipeline {
    pub stores: Stores,
    pub lake: Lake,
    pub settings: Arc<Settings>,
    /// The id that names this process's notices.
    id: Arc<str>,
    pool: Option<TransformPool>,
    windows: Arc<Windows>,
    permits: Arc<Permits>,
    failures: Arc<TaskFailures>,
    erasing: Arc<EraseProgress>,
    damage: Arc<DamageCache>,
}

impl Pipeline {
    /// A new pipeline runs users' flows in this process, until [`Self::isolating_flows`].
    pub fn new(stores: Stores, settings: Settings) -> LakeResult<Self> {
        let lake = Lake::new(&settings, &stores.install)?;
        let (pool, permits, failures, erasing, damage) = Default::default();
        let windows = Arc::new(Windows::new(settings.flows.deduplication_ids.get()));
        let (settings, id) = (Arc::new(settings), format!("{:016x}", rand::random::<u64>()).into());
        Ok(Self { stores, lake, settings, id, pool, windows, permits, failures, erasing, damage })
    }

    /// Runs users' flows in child processes, within their limits. The binary must have the pool's hidden command.
    pub fn isolating_flows(self) -> Self {
        Self { pool: Some(TransformPool::new(&self.settings, &self.stores.install)), ..self }
    }

    /// Stamps the lake and makes the built-in tables, so that SQL works before any worker has run. Safe to repeat.
    /// A damaged table does not stop the other tables from being made.
    pub async fn init_lake(&self) -> LakeResult<()> {
        match init_lake(&self.lake, &self.stores).await {
            own @ (Ok(()) | Err(LakeError::Damaged(_))) => create_built_in_tables(&self.lake).await.and(own),
            failure => failure,
        }
    }

    /// Moves the serial numbers past every one that a store knows of, if any store was restored.
    pub async fn recover_serials(&self) -> LakeResult<()> {
        let in_lake = highest_paste_id(&self.lake).await;
        let known = self.stores.blobs.serial_mark().await?.max(*in_lake.as_ref().unwrap_or(&0));
        KeyService::new(&self.stores).recover(known).await?;
        in_lake.map(drop)
    }

    /// Drains the log and does all upkeep. Returns a line for each paused or failed consumer, which was left behind.
    pub fn maintain(&self) -> LocalBoxFuture<'_, LakeResult<Vec<String>>> {
        Box::pin(async {
            let settings = Arc::new(Policies::load(&self.stores).await?.for_deleting_command(&self.settings));
            let pool = self.pool.as_ref().map(|_| TransformPool::new(&settings, &self.stores.install));
            Maintenance(Self { settings, pool, ..self.clone() }.supervisor()).run().await
        })
    }

    pub fn supervisor(&self) -> Supervisor {
        let Self { stores, lake, settings, erasing, failures, .. } = self.clone();
        let sweeper = Sweeper { stores, lake, settings, erasing, failures };
        Supervisor { id: self.id.clone(), flows: self.runner(), sweeper, upkeep: self.upkeep() }
    }

    pub fn upkeep(&self) -> Upkeep {
        let Self { stores, lake, settings, failures, .. } = self.clone();
        Upkeep { stores, lake, settings, planner: self.planner(), failures }
    }

    pub fn heartbeat(&self, role: Role) -> Heartbeat {
        let Self { id, failures, .. } = self.clone();
        Heartbeat { id, role, probe: self.probe(), failures, faults: Default::default() }
    }

    pub fn probe(&self) -> StoreProbe {
        StoreProbe { stores: self.stores.clone(), lake: self.lake.clone(), profile: self.settings.profile }
    }

    pub fn monitor(&self) -> StatusMonitor {
        StatusMonitor { settings: self.settings.clone(), probe: self.probe(), damage: self.damage.clone() }
    }

    pub fn checker(&self) -> Checker {
        Checker(self.runner())
    }

    pub fn repairer(&self) -> TableRepairer {
        TableRepairer(self.runner())
    }

    pub fn applier(&self) -> FlowApplier {
        FlowApplier(self.planner())
    }

    pub fn snapshots(&self) -> SnapshotManager<'_> {
        SnapshotManager { stores: &self.stores, lake: &self.lake }
    }

    fn runner(&self) -> FlowRunner {
        let Self { stores, lake, settings, windows, permits, .. } = self.clone();
        FlowRunner { stores, lake, settings, planner: self.planner(), windows, permits }
    }

    fn planner(&self) -> FlowPlanner {
        let Self { stores, lake, pool, settings, .. } = self.clone();
        let registry = RegistryClient::new(&settings.kafka);
        FlowPlanner { stores, lake, pool, lookup_bytes: settings.flows.lookup_bytes, registry }
    }
}
