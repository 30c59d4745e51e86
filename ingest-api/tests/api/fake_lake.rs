//! Stands in for the lake and the workers, which this crate does not know.

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use spillway_domain::StoreResult;
use spillway_domain::accounts::TableAccess;
use spillway_domain::paste::PasteId;
use spillway_domain::services::pipeline::{ControlError, PipelineControl, Rejected, Status};
use spillway_domain::services::sql::{Format, Preview, Query, QueryError, QueryService, Table, WireResult};
use spillway_domain::services::sql_wire::WireDescription;
use spillway_domain::services::statistics::{PasteStats, Statistics, Trend};

#[derive(Default)]
pub struct FakeLake {
    /// Those of every paste.
    pub stats: Mutex<PasteStats>,
    pub trends: Mutex<Vec<Trend>>,
    /// Without one, a query's result is one row that repeats the query and its format.
    pub query_error: Mutex<Option<QueryError>>,
}

#[async_trait]
impl Statistics for FakeLake {
    async fn paste(&self, _: PasteId) -> StoreResult<PasteStats> {
        Ok(self.stats.lock().clone())
    }

    async fn trending(&self) -> StoreResult<Vec<Trend>> {
        Ok(self.trends.lock().clone())
    }
}

#[async_trait]
impl QueryService for FakeLake {
    async fn query(&self, Query { sql, .. }: Query, format: Format) -> Result<Bytes, QueryError> {
        let rows = serde_json::json!([{"query": sql, "format": format.media_type()}]);
        self.query_error.lock().clone().map_or(Ok(rows.to_string().into()), Err)
    }

    async fn preview(&self, _: Query, _: usize) -> Result<Preview, QueryError> {
        self.query_error.lock().clone().map_or(Ok(Preview::default()), Err)
    }

    async fn wire_result(&self, _: Query, _: Vec<bool>) -> Result<WireResult, QueryError> {
        Err(QueryError::Busy)
    }

    async fn describe(&self, _: Query) -> Result<WireDescription, QueryError> {
        Err(QueryError::Busy)
    }

    async fn tables(&self, _: &TableAccess) -> Result<Vec<Table>, QueryError> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl PipelineControl for FakeLake {
    async fn status(&self) -> Result<Status, ControlError> {
        Ok(Status::default())
    }

    async fn recent_rejects(&self, _: usize) -> Result<Vec<Rejected>, ControlError> {
        Ok(Vec::new())
    }

    async fn pause(&self, flow: &str) -> Result<(), ControlError> {
        Err(no_flow(flow))
    }

    async fn resume(&self, flow: &str) -> Result<(), ControlError> {
        Err(no_flow(flow))
    }

    async fn retune(&self, flow: &str, _: &[(String, String)]) -> Result<(), ControlError> {
        Err(no_flow(flow))
    }
}

fn no_flow(name: &str) -> ControlError {
    ControlError::Invalid(format!("there is no flow `{name}`"))
}
