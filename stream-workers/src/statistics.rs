//! Statistics, served from the rollups.

use std::sync::Arc;

use spillway_domain::lakeside::statistics::Statistics;

use crate::Pipeline;

impl Pipeline {
    pub fn statistics(&self) -> Arc<dyn Statistics> {
        Arc::new(self.clone())
    }
}

impl Statistics for Pipeline {}
