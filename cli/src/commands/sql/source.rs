//! Who runs a query: this process, on the lake's own files, or a server.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use spillway_analytics::Lake;
use spillway_analytics::sql::{QueryResources, Results, check_as_of, diagnose, read_arrow, run_analyst_query};
use spillway_domain::services::sql::{Query, QueryError};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::Index;
use spillway_domain::views::Views;
use spillway_stream_workers::coordination::Policies;

use crate::commands::client::Server;
use crate::wiring;

pub enum Source {
    Lake(Lake, Arc<dyn Index>, QueryResources),
    Server(Server),
}

impl Source {
    pub async fn lake(settings: &Settings, as_of: Option<Timestamp>, threads: NonZeroUsize) -> anyhow::Result<Self> {
        let pipeline = wiring::open(settings).await?;
        let settings = Policies::load(&pipeline.stores).await?.for_command(settings);
        check_as_of(as_of, settings.lake.history)?;
        Ok(Self::Lake(pipeline.lake, pipeline.stores.index, QueryResources::new(settings.sql, threads)))
    }

    /// Looks for damage in the lake that explains a failed query. A server has already looked.
    pub async fn explain(&self, sql: String, refusal: QueryError) -> QueryError {
        match self {
            Self::Lake(lake, ..) => diagnose(lake, &Query { sql, ..Query::default() }, refusal).await,
            Self::Server(_) => refusal,
        }
    }

    pub async fn answer(&self, sql: String, as_of: Option<Timestamp>) -> anyhow::Result<Results> {
        match self {
            Self::Lake(lake, index, resources) => {
                let (query, views) = (Query { sql, as_of, ..Query::default() }, Views::load(&**index).await?);
                Ok(run_analyst_query(lake, &query, &views, resources).await?)
            }
            Self::Server(server) => {
                read_arrow(server.query(&sql, as_of).await?).with_context(|| format!("{} sent no result", server.base))
            }
        }
    }
}
