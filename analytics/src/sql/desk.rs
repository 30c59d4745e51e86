//! Queries from remote analysts, each within limits.

use std::sync::Arc;

use spillway_domain::lakeside::analyst::Analyst;
use spillway_domain::settings::Settings;

use crate::{Lake, LakeResult};

impl Lake {
    pub fn desk(&self, _settings: &Settings) -> LakeResult<Arc<dyn Analyst>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Analyst for Lake {}
