//! Statements to Cassandra: prepared, at quorum, bounded in time, over a session that is kept alive.

use std::sync::Arc;
use std::time::Duration;

use futures::{TryFutureExt, TryStreamExt};
use parking_lot::RwLock;
use scylla::client::caching_session::CachingSession;
use scylla::client::session::Session;
use scylla::response::PagingState;
use scylla::response::query_result::QueryResult;
use scylla::serialize::row::SerializeRow;
use scylla::statement::{Consistency, Statement};
use scylla::value::{CqlValue, Row};
use spillway_domain::StoreResult;
use spillway_domain::runtime::restart::supervise;
use spillway_domain::stores::index::entries::{Cursor, PAGE_ENTRIES};
use tokio_util::task::AbortOnDropHandle;

use super::connector::{Connector, OwnedRow};

/// The timeout for one call of the index, however many requests it takes.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RECONNECT_EVERY: Duration = Duration::from_secs(1);
/// The size of the prepared statement cache, which has room for all of our statements.
const PREPARED_STATEMENTS: usize = 96;

pub struct Cql {
    pub connector: Connector,
    session: Arc<RwLock<Arc<CachingSession>>>,
    _reconnector: AbortOnDropHandle<()>,
}

impl Cql {
    pub async fn new(connector: Connector, session: Session) -> StoreResult<Self> {
        let session = Arc::new(RwLock::new(enter_keyspace(&connector, session).await?));
        let (target, current) = (connector.clone(), session.clone());
        let reconnector =
            tokio::spawn(supervise("reconnecting to Cassandra", move || reconnect(target.clone(), current.clone())));
        Ok(Self { connector, session, _reconnector: AbortOnDropHandle::new(reconnector) })
    }

    /// Bounds a call that makes several requests in turn.
    pub async fn bounded<T>(&self, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        self.connector.within(CALL_TIMEOUT, call).await
    }

    /// An idempotent write, which the driver may repeat on another node.
    pub async fn write(&self, cql: &str, values: impl SerializeRow) -> StoreResult<()> {
        self.execute(idempotent(cql), values).await.map(drop)
    }

    pub async fn write_at(&self, timestamp: i64, cql: &str, values: impl SerializeRow) -> StoreResult<()> {
        let mut statement = idempotent(cql);
        statement.set_timestamp(Some(timestamp));
        self.execute(statement, values).await.map(drop)
    }

    /// Returns whether the condition held. After an error, the write may or may not have been applied.
    pub async fn compare_and_set(&self, cql: &str, values: impl SerializeRow) -> StoreResult<bool> {
        // `[applied]` comes first. The other columns vary with the outcome and the server.
        let rows = self.connector.rows::<Row>(self.execute(Statement::new(cql), values).await?)?;
        match rows.first().and_then(|row| row.columns.first()) {
            Some(&Some(CqlValue::Boolean(applied))) => Ok(applied),
            _ => Err(self.connector.unavailable("it did not say whether a write was applied")),
        }
    }

    /// At `Quorum`, a read sees every acknowledged write. At `Serial`, it also sees a compare-and-set that was cut
    /// short. At `All`, it also sees what only a minority of the replicas holds, which read repair then copies to the
    /// rest.
    pub async fn row<R: OwnedRow>(
        &self,
        level: Consistency,
        cql: &str,
        values: impl SerializeRow,
    ) -> StoreResult<Option<R>> {
        let mut statement = idempotent(cql);
        statement.set_consistency(level);
        Ok(self.connector.rows(self.execute(statement, values).await?)?.pop())
    }

    /// For a query with a `LIMIT`.
    pub async fn rows<R: OwnedRow>(&self, cql: &str, values: impl SerializeRow) -> StoreResult<Vec<R>> {
        self.connector.rows(self.execute(idempotent(cql), values).await?)
    }

    /// A deletion that no replica may miss, in a table that keeps no tombstones.
    pub async fn write_to_all(&self, timestamp: Option<i64>, cql: &str, values: impl SerializeRow) -> StoreResult<()> {
        let mut statement = on_all_replicas(cql);
        statement.set_timestamp(timestamp);
        self.execute(statement, values).await.map(drop)
    }

    pub async fn paged_rows<R: OwnedRow>(&self, cql: &str, values: impl SerializeRow) -> StoreResult<Vec<R>> {
        self.all_pages(idempotent(cql), values).await
    }

    /// Also the rows that only one replica holds.
    pub async fn rows_of_any<R: OwnedRow>(&self, cql: &str, values: impl SerializeRow) -> StoreResult<Vec<R>> {
        self.bounded(self.all_pages(on_all_replicas(cql), values)).await
    }

    async fn all_pages<R: OwnedRow>(&self, statement: Statement, values: impl SerializeRow) -> StoreResult<Vec<R>> {
        let pager = self.current().execute_iter(statement, values).await;
        let rows = pager.map_err(|error| self.connector.failed(error))?.rows_stream();
        let rows = rows.map_err(|error| self.connector.failed(error))?;
        rows.try_collect().await.map_err(|error| self.connector.failed(error))
    }

    /// One page of a scan, and where the next one starts.
    pub async fn page<R: OwnedRow>(&self, cql: &str, after: Option<Cursor>) -> StoreResult<(Vec<R>, Option<Cursor>)> {
        let (session, statement) = (self.current(), idempotent(cql).with_page_size(PAGE_ENTRIES as i32));
        let start = after.map_or_else(PagingState::start, PagingState::new_from_raw_bytes);
        let page = session.execute_single_page(statement, (), start).map_err(|error| self.connector.failed(error));
        let (rows, next) = self.bounded(page).await?;
        let next = next.into_paging_control_flow().continue_value();
        Ok((self.connector.rows(rows)?, next.and_then(|it| Some(it.as_bytes_slice()?.to_vec()))))
    }

    async fn execute(&self, statement: Statement, values: impl SerializeRow) -> StoreResult<QueryResult> {
        let session = self.current();
        // The driver's own timeout does not cover preparing the statement.
        self.bounded(session.execute_unpaged(statement, values).map_err(|error| self.connector.failed(error))).await
    }

    fn current(&self) -> Arc<CachingSession> {
        self.session.read().clone()
    }
}

async fn enter_keyspace(connector: &Connector, session: Session) -> StoreResult<Arc<CachingSession>> {
    session.use_keyspace(&connector.keyspace, true).await.map_err(|error| connector.failed(error))?;
    Ok(Arc::new(CachingSession::from(session, PREPARED_STATEMENTS)))
}

fn idempotent(cql: &str) -> Statement {
    let mut statement = Statement::new(cql);
    statement.set_is_idempotent(true);
    statement
}

fn on_all_replicas(cql: &str) -> Statement {
    let mut statement = idempotent(cql);
    statement.set_consistency(Consistency::All);
    statement
}

/// Replaces a session that has lost every node. Left alone, the driver backs off to a try every ten seconds.
async fn reconnect(connector: Connector, current: Arc<RwLock<Arc<CachingSession>>>) {
    loop {
        tokio::time::sleep(RECONNECT_EVERY).await;
        let cluster = current.read().get_session().get_cluster_state();
        if cluster.get_nodes_info().iter().any(|node| node.is_connected()) {
            continue;
        }
        match async { enter_keyspace(&connector, connector.connect().await?).await }.await {
            Ok(session) => *current.write() = session,
            Err(error) => tracing::debug!(%error, "cannot reconnect yet"),
        }
    }
}
