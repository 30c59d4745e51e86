//! The workers: consumers with bounded queues that store pastes and run flows, the sweeper that erases, and the
//! lake's upkeep. They know the seams' traits and the lake, never a backend.

mod check;
mod chores;
mod console;
mod consumer;
mod crew;
mod deduplication;
pub mod flows;
mod forgetting;
mod lease;
mod maintain;
mod notices;
mod paste_writer;
mod presence;
mod probe;
mod progress;
mod retention;
mod statistics;
mod status;
mod sweeper;
mod upkeep;

use std::sync::Arc;

use spillway_analytics::repair::highest_paste_id;
use spillway_analytics::transform::process_pool::TransformPool;
use spillway_analytics::{Lake, LakeError, LakeResult, init_lake};
use spillway_domain::Stores;
use spillway_domain::lifecycle::KeyService;
use spillway_domain::settings::Settings;

pub use self::check::{CheckOptions, Finding, Findings};
pub use self::presence::{Presence, Role};
pub use self::status::{ConsumerStatus, Status};

/// Everything that the workers work on. Cheap to clone.
#[derive(Clone)]
pub struct Pipeline {
    pub stores: Stores,
    pub lake: Lake,
    pub settings: Arc<Settings>,
    /// What this process's notices go by.
    id: Arc<str>,
    runners: Option<TransformPool>,
    windows: Arc<deduplication::Windows>,
    turns: Arc<flows::Turns>,
    chores: Arc<chores::Failures>,
    erasing: Arc<sweeper::Memory>,
    examined: Arc<status::Examined>,
}

impl Pipeline {
    /// It runs users' flows in its own process, until [`Self::isolating_flows`].
    pub fn new(stores: Stores, settings: Settings) -> LakeResult<Self> {
        let lake = Lake::new(&settings, &stores.install)?;
        let (runners, windows, turns, chores, erasing, examined) = Default::default();
        let (settings, id) = (Arc::new(settings), format!("{:016x}", rand::random::<u64>()).into());
        Ok(Self { stores, lake, settings, id, runners, windows, turns, chores, erasing, examined })
    }

    /// Runs users' flows in child processes, within their limits. This program must have the runners' command.
    pub fn isolating_flows(self) -> Self {
        Self { runners: Some(TransformPool::new(&self.settings, &self.stores.install)), ..self }
    }

    /// Stamps the lake and makes the built-in tables, so that SQL works before any worker has run. Safe to repeat. A table
    /// that is damaged keeps no other from being made.
    pub async fn init_lake(&self) -> LakeResult<()> {
        match init_lake(&self.lake, &self.stores).await {
            own @ (Ok(()) | Err(LakeError::Damaged(_))) => flows::create_built_in_tables(&self.lake).await.and(own),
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
}
