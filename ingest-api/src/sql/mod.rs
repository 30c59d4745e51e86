//! SQL on the lake, within an analyst's rate limit, share of the queue and tables.

mod fair_share;

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use bytes::Bytes;
use jiff::Timestamp;
use spillway_domain::accounts::Role;
use spillway_domain::services::sql::{Format, Preview, Query, QueryService};

pub use self::fair_share::QueryShares;
use crate::auth::{Caller, Callers};
use crate::http::HttpResult;
use crate::limits::{Action, RateLimits};

pub struct SqlRunner {
    pub lake: Arc<dyn QueryService>,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub shares: QueryShares,
}

impl SqlRunner {
    /// The analyst who asks, if their rate limit allows another query.
    pub async fn admit(&self, request: &HttpRequest) -> HttpResult<Caller> {
        let analyst = self.callers.require(request, Role::Analyst).await?;
        self.limits.admit(Action::Sql, request, Some(&analyst.name))?;
        Ok(analyst)
    }

    pub async fn query(&self, by: Caller, sql: String, as_of: Option<Timestamp>, to: Format) -> HttpResult<Bytes> {
        let _permit = self.shares.admit(&by.name).await?;
        Ok(self.lake.query(Query { sql, as_of, tables: by.tables }, to).await?)
    }

    /// The first `rows` of a result, and how long the query ran.
    pub async fn preview(&self, by: Caller, sql: String, rows: usize) -> HttpResult<(Preview, Duration)> {
        let _permit = self.shares.admit(&by.name).await?;
        let started = Instant::now();
        Ok((self.lake.preview(Query { sql, as_of: None, tables: by.tables }, rows).await?, started.elapsed()))
    }
}
