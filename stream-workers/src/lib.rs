//! The workers: consumers with bounded queues that store pastes and run flows, the sweeper that erases, and the
//! lake's upkeep. They know the seams' traits and the lake, never a backend.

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
mod progress;
mod retention;
mod statistics;
mod status;
mod sweeper;
mod upkeep;

use std::sync::Arc;

use spillway_analytics::{Lake, LakeResult};
use spillway_domain::Stores;
use spillway_domain::key_service::KeyService;
use spillway_domain::settings::Settings;

pub use self::status::{ConsumerStatus, Status};

/// Everything that the workers work on. Cheap to clone.
#[derive(Clone)]
pub struct Pipeline {
    pub stores: Stores,
    pub lake: Lake,
    pub settings: Arc<Settings>,
    windows: Arc<deduplication::Windows>,
}

impl Pipeline {
    pub fn new(stores: Stores, settings: Settings) -> LakeResult<Self> {
        let lake = Lake::new(&settings, &stores.install)?;
        Ok(Self { stores, lake, settings: Arc::new(settings), windows: Arc::default() })
    }

    /// Stamps the lake and makes the built-in tables, so that SQL works before any worker has run. Safe to repeat.
    pub async fn init_lake(&self) -> LakeResult<()> {
        self.lake.init(&self.stores).await?;
        flows::create_built_in_tables(&self.lake).await
    }

    /// Moves the serial numbers past every one that a store knows of, if any store was restored.
    pub async fn recover_serials(&self) -> LakeResult<()> {
        let known = self.lake.highest_paste_id().await?.max(self.stores.blobs.serial_mark().await?);
        Ok(KeyService::new(&self.stores).recover(known).await.map(drop)?)
    }
}
