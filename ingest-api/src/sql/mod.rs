//! SQL on the lake, within an analyst's rate limit, share of the queue and tables.

mod fair_share;

use std::sync::Arc;

use actix_web::HttpRequest;
use spillway_domain::accounts::Role;
use spillway_domain::services::sql::{Query, QueryError, QueryService};

pub use self::fair_share::QueryShares;
use crate::auth::{Caller, Callers, require_role};
use crate::http::HttpResult;
use crate::limits::{Action, RateLimits};

pub struct SqlRunner {
    pub lake: Arc<dyn QueryService>,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub shares: QueryShares,
}

/// An analyst whose rate limit has allowed one more query.
pub struct Admitted(Caller);

impl SqlRunner {
    pub async fn admit(&self, request: &HttpRequest) -> HttpResult<Admitted> {
        self.admit_caller(self.callers.identify(request).await?)
    }

    pub fn admit_caller(&self, caller: Option<Caller>) -> HttpResult<Admitted> {
        let analyst = require_role(caller, Role::Analyst)?;
        self.limits.admit_user(Action::Sql, &analyst.name)?;
        Ok(Admitted(analyst))
    }

    /// Waits for the analyst's turn, and then has `ask` run the query, with the analyst's tables.
    pub async fn run<'a, T, F: Future<Output = Result<T, QueryError>>>(
        &'a self,
        Admitted(analyst): Admitted,
        query: Query,
        ask: impl FnOnce(&'a dyn QueryService, Query) -> F,
    ) -> HttpResult<T> {
        let _permit = self.shares.admit(&analyst.name).await?;
        Ok(ask(&*self.lake, Query { tables: analyst.tables, ..query }).await?)
    }
}
