//! Connects to Cassandra with its credentials and TLS, and turns the driver's errors into ours.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::errors::{
    ConnectionError, ConnectionPoolError, ConnectionSetupRequestErrorKind as Setup, DbError, MetadataError,
    NewSessionError,
};
use scylla::policies::load_balancing::DefaultPolicy;
use scylla::policies::speculative_execution::SimpleSpeculativeExecutionPolicy;
use scylla::response::query_result::QueryResult;
use scylla::statement::{Consistency, SerialConsistency};
use spillway_domain::settings::Settings;
use spillway_domain::{Cause, StoreError, StoreResult};

use super::topology::{Location, Topology};
use crate::cluster::error::with_sources;
use crate::cluster::security::{self, Credentials};
use crate::cluster::settings::check_addresses;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
/// A node that died without closing its connections is noticed within this and [`REQUEST_TIMEOUT`]. Until then, a
/// statement's first use waits for it, since the driver prepares each on every node.
const KEEPALIVE_EVERY: Duration = Duration::from_secs(2);
/// Until it is noticed, a dead node still gets requests, so an unanswered idempotent request goes to other nodes too.
const SPECULATIVE_EXECUTION: SimpleSpeculativeExecutionPolicy =
    SimpleSpeculativeExecutionPolicy { max_retry_count: 2, retry_interval: Duration::from_millis(200) };
const MAX_KEYSPACE_CHARS: usize = 48;

/// A row that borrows nothing from its response.
pub trait OwnedRow: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> + 'static {}
impl<R: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> + 'static> OwnedRow for R {}

#[derive(Clone)]
pub struct Connector {
    nodes: Vec<String>,
    /// The keyspace's name, validated so that it is safe to write into a statement.
    pub keyspace: String,
    pub site: Option<String>,
    credentials: Option<Credentials>,
    tls: Option<Arc<ClientConfig>>,
}

impl Connector {
    pub fn new(Settings { cassandra: settings, site, .. }: &Settings) -> StoreResult<Self> {
        let keyspace = settings.keyspace.clone();
        let fits = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !(1..=MAX_KEYSPACE_CHARS).contains(&keyspace.len()) || !keyspace.chars().all(fits) {
            return Err(StoreError::refused(format!(
                "`cassandra.keyspace` is 1 to {MAX_KEYSPACE_CHARS} ASCII letters, digits or `_`, not {keyspace:?}"
            )));
        }
        check_addresses("cassandra.nodes", &settings.nodes)?;
        let credentials = Credentials::new("cassandra", &settings.username, &settings.password)?;
        let tls = match &settings.ca_file {
            Some(file) => Some(security::authorities_in("cassandra", file)?),
            None => settings.tls.then(security::system_authorities).transpose()?,
        };
        Ok(Self {
            nodes: settings.nodes.clone(),
            keyspace,
            site: site.clone(),
            credentials,
            tls: tls.map(security::tls_config),
        })
    }

    pub async fn connect(&self) -> StoreResult<Session> {
        let profile = ExecutionProfile::builder()
            .consistency(Consistency::Quorum)
            .serial_consistency(Some(SerialConsistency::Serial))
            .speculative_execution_policy(Some(Arc::new(SPECULATIVE_EXECUTION)))
            .request_timeout(Some(REQUEST_TIMEOUT));
        let mut builder = SessionBuilder::new()
            .tls_context(self.tls.clone())
            .known_nodes(&self.nodes)
            .default_execution_profile_handle(profile.build().into_handle())
            .keepalive_interval(KEEPALIVE_EVERY)
            .keepalive_timeout(REQUEST_TIMEOUT)
            .keyspaces_to_fetch([&self.keyspace])
            .fetch_schema_metadata(false)
            .auto_await_schema_agreement(false);
        if let Some(Credentials { username, password }) = &self.credentials {
            builder = builder.user(username, &password.0);
        }
        let connecting = async { builder.build().await.map_err(|error| self.connection_failed(error)) };
        let session = self.within(CONNECT_TIMEOUT, connecting).await?;
        if let Some(site) = &self.site {
            prefer_site(&session, site);
        }
        Ok(session)
    }

    /// Finds the cause among the driver's nested errors, and tells a wrong setting from an outage.
    fn connection_failed(&self, error: NewSessionError) -> StoreError {
        let NewSessionError::MetadataError(MetadataError::ConnectionPoolError(ConnectionPoolError::Broken {
            last_connection_error: cause,
        })) = error
        else {
            return self.failed(error);
        };
        let refusal = match &cause {
            ConnectionError::ConnectionSetupRequestError(setup) => match &setup.error {
                Setup::MissingAuthentication => {
                    "wants a login: set `cassandra.username` and `cassandra.password`".into()
                }
                Setup::DbError(DbError::AuthenticationError, reason) => {
                    format!("refused `cassandra.username` and `cassandra.password`: {reason}")
                }
                _ => return self.failed(cause),
            },
            ConnectionError::IoError(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                format!("failed the TLS handshake (see `cassandra.tls` and `cassandra.ca_file`): {error}")
            }
            _ => return self.failed(cause),
        };
        StoreError::refused(Cause::from(cause).reworded(|_| format!("Cassandra at {} {refusal}", self.nodes.join(","))))
    }

    pub fn rows<R: OwnedRow>(&self, result: QueryResult) -> StoreResult<Vec<R>> {
        let result = result.into_rows_result().map_err(|error| self.failed(error))?;
        let rows = result.rows().map_err(|error| self.failed(error))?;
        rows.collect::<Result<_, _>>().map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: impl Error + Send + Sync + 'static) -> StoreError {
        self.unavailable(with_sources(error))
    }

    pub fn unavailable(&self, cause: impl Into<Cause>) -> StoreError {
        StoreError::unavailable("Cassandra", Cause::within(self.nodes.join(","), cause))
    }

    pub async fn within<T>(&self, limit: Duration, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        tokio::time::timeout(limit, call).await.map_err(|_| self.unavailable("it did not answer in time"))?
    }
}

/// Sends requests to the site's own nodes while any of them is up. Only the nodes can say what the name stands for.
fn prefer_site(session: &Session, site: &str) {
    let (cluster, policy) = (session.get_cluster_state(), DefaultPolicy::builder().permit_dc_failover(true));
    let policy = match Topology::of(&cluster).locate(site) {
        Some(Location::DataCentre(centre)) => policy.prefer_datacenter(centre.into()),
        Some(Location::Rack { centre, rack }) => policy.prefer_datacenter_and_rack(centre.into(), rack.into()),
        None => {
            tracing::warn!("`site` is {site:?}, but Cassandra has no such data centre or rack, so no node is near");
            return;
        }
    };
    let mut profile = session.get_default_execution_profile_handle().clone();
    profile.map_to_another_profile(profile.pointee_to_builder().load_balancing_policy(policy.build()).build());
}
