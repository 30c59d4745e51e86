//! Statistics, served from the rollups.

use std::sync::Arc;

use async_trait::async_trait;
use spillway_domain::key::PasteId;
use spillway_domain::lakeside::statistics::{PasteStats, Statistics, Trend};
use spillway_domain::{StoreError, StoreResult};

use crate::Pipeline;

impl Pipeline {
    pub fn statistics(&self) -> Arc<dyn Statistics> {
        Arc::new(self.clone())
    }
}

#[async_trait]
impl Statistics for Pipeline {
    async fn paste(&self, _: PasteId) -> StoreResult<PasteStats> {
        Err(StoreError::unavailable("the lake", "it has no rollups"))
    }

    async fn trending(&self) -> StoreResult<Vec<Trend>> {
        Err(StoreError::unavailable("the lake", "it has no rollups"))
    }
}
