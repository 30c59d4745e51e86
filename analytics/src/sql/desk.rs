//! Queries from remote analysts, each within limits.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::lakeside::analyst::{Analyst, Format, Preview, QueryError, Table};
use spillway_domain::settings::Settings;

use crate::{Lake, LakeResult};

impl Lake {
    pub fn desk(&self, _settings: &Settings) -> LakeResult<Arc<dyn Analyst>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Analyst for Lake {
    async fn query(&self, _: &str, _: Format) -> Result<Bytes, QueryError> {
        Err(closed())
    }

    async fn preview(&self, _: &str, _: usize) -> Result<Preview, QueryError> {
        Err(closed())
    }

    async fn tables(&self) -> Result<Vec<Table>, QueryError> {
        Err(closed())
    }
}

fn closed() -> QueryError {
    QueryError::Unavailable("this node runs no SQL: use `spillway sql`".into())
}
