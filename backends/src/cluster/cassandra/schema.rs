//! Creates or migrates the keyspace and its tables, and reads the format that they are in.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use scylla::client::session::Session;
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use scylla::serialize::row::SerializeRow;
use scylla::statement::Statement;
use spillway_domain::{StoreResult, check_format};

use super::connector::{Connector, OwnedRow};
use super::topology::{Replication, Topology};

pub const FORMAT: i32 = 2;
/// The columns that format 1 lacks, each with its table and its type.
const ADDED_COLUMNS: [(&str, &str, &str); 10] = [
    ("pastes", "long_key", "text"),
    ("pastes", "pack", "bigint"),
    ("pastes", "pack_offset", "int"),
    ("pastes", "encrypted", "boolean"),
    ("pastes", "files_size", "bigint"),
    ("pastes", "revision_of", "text"),
    ("pastes", "revision", "bigint"),
    ("removals", "head", "text"),
    ("erasures", "orphan_created_at", "bigint"),
    ("erasures", "first_revision", "boolean"),
];
/// A change of schema flushes tables, which a busy node is slow to do.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(60);

/// `None` until the keyspace is complete. A newer format is refused.
pub async fn stamped_format(session: &Session, connector: &Connector) -> StoreResult<Option<i32>> {
    let keyspace = &connector.keyspace;
    let table = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ? AND table_name = 'format'";
    if query::<(String,)>(session, connector, table, (keyspace,)).await?.is_empty() {
        return Ok(None);
    }
    let stamp = format!("SELECT version FROM \"{keyspace}\".format WHERE name = 'index'");
    let Some((version,)) = query::<(i32,)>(session, connector, &stamp, ()).await?.pop() else { return Ok(None) };
    check_format(format!("the Cassandra keyspace {keyspace}"), version.unsigned_abs(), FORMAT.unsigned_abs())?;
    Ok(Some(version))
}

pub async fn create_or_migrate(
    session: &Session,
    connector: &Connector,
    replication: Option<NonZeroU32>,
) -> StoreResult<()> {
    // Two nodes that create one table at once give it two ids. So every process asks the same node.
    let cluster = session.get_cluster_state();
    let nodes = cluster.get_nodes_info();
    let first = nodes.iter().filter(|node| node.is_connected()).map(|node| node.host_id).min();
    let first = first.ok_or_else(|| connector.unavailable("no node is connected"))?;
    let replication = Topology::of(&cluster).replication_factor(replication)?;
    let run = async |cql: &str| {
        let mut statement = Statement::new(cql);
        let only_first = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::HostId(first), None);
        statement.set_load_balancing_policy(Some(only_first));
        statement.set_request_timeout(Some(CHANGE_TIMEOUT));
        session.query_unpaged(statement, ()).await.map(drop).map_err(|error| connector.failed(error))
    };

    let keyspace = &connector.keyspace;
    let strategy = format!("{{'class': 'NetworkTopologyStrategy', 'replication_factor': {replication}}}");
    run(&format!("CREATE KEYSPACE IF NOT EXISTS \"{keyspace}\" WITH replication = {strategy}")).await?;
    // `USE` goes to every node.
    session.await_schema_agreement().await.map_err(|error| connector.failed(error))?;
    session.use_keyspace(keyspace, true).await.map_err(|error| connector.failed(error))?;
    for table in include_str!("schema.cql").split(';') {
        run(table).await?;
    }
    for (table, column, kind) in ADDED_COLUMNS {
        if !has_column(session, connector, table, column).await?
            && let Err(error) = run(&format!("ALTER TABLE {table} ADD {column} {kind}")).await
            // Another `init` may have been first.
            && !has_column(session, connector, table, column).await?
        {
            return Err(error);
        }
    }
    for table in tables_with_default_speculation(session, connector).await? {
        run(&format!("ALTER TABLE \"{table}\" WITH speculative_retry = '100ms'")).await?;
    }
    session.await_schema_agreement().await.map_err(|error| connector.failed(error))?;
    move_salts(session, connector).await?;
    // The version is also the write's timestamp, so an older release that races with us cannot lower it.
    run(&format!("INSERT INTO format (name, version) VALUES ('index', {FORMAT}) USING TIMESTAMP {FORMAT}")).await
}

/// Warns if the keyspace, as it now is, would not survive the loss of a site.
pub async fn check_placement(session: &Session, connector: &Connector) -> StoreResult<()> {
    let (cluster, keyspace) = (session.get_cluster_state(), &connector.keyspace);
    let topology = Topology::of(&cluster);
    if connector.site.is_none() && !topology.has_several_sites() {
        return Ok(());
    }
    let select = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?";
    let (options,) =
        query::<(HashMap<String, String>,)>(session, connector, select, (keyspace,)).await?.pop().unwrap_or_default();
    if !options.get("class").is_some_and(|class| class.ends_with("NetworkTopologyStrategy")) {
        tracing::warn!("the Cassandra keyspace {keyspace} is not placed by site: give it `NetworkTopologyStrategy`");
        return Ok(());
    }
    let replication: Replication =
        options.into_iter().filter_map(|(centre, copies)| Some((centre, copies.parse().ok()?))).collect();
    if let Some(site) = topology.critical_site(&replication) {
        tracing::warn!(
            "the Cassandra keyspace {keyspace} would not survive the loss of a site: {site}. Spread it over three data \
             centres or racks, and repair it"
        );
    }
    Ok(())
}

async fn has_column(session: &Session, connector: &Connector, table: &str, column: &str) -> StoreResult<bool> {
    let select = "SELECT column_name FROM system_schema.columns
        WHERE keyspace_name = ? AND table_name = ? AND column_name = ?";
    Ok(!query::<(String,)>(session, connector, select, (&connector.keyspace, table, column)).await?.is_empty())
}

/// Format 1 left `speculative_retry` at its default, which is unsuitable: `schema.cql` says why. A value that the
/// operator chose stays.
async fn tables_with_default_speculation(session: &Session, connector: &Connector) -> StoreResult<Vec<String>> {
    let select = "SELECT table_name, speculative_retry FROM system_schema.tables WHERE keyspace_name = ?";
    let is_default = |retry: &str| matches!(retry, "99p" | "99PERCENTILE");
    let tables = query::<(String, String)>(session, connector, select, (&connector.keyspace,)).await?.into_iter();
    Ok(tables.filter_map(|(table, retry)| is_default(&retry).then_some(table)).collect())
}

/// Format 1 kept the salts in `documents`. There they are left to expire, since nodes of that release may still run.
async fn move_salts(session: &Session, connector: &Connector) -> StoreResult<()> {
    let select = "SELECT name, document, writers, ttl(document) FROM documents WHERE shelf = 'salts' AND shard = 0";
    for salt in query::<(String, String, Vec<i64>, i32)>(session, connector, select, ()).await? {
        let insert = "INSERT INTO salts (shelf, shard, name, document, writers) VALUES ('salts', 0, ?, ?, ?)
            IF NOT EXISTS USING TTL ?";
        session.query_unpaged(insert, salt).await.map_err(|error| connector.failed(error))?;
    }
    Ok(())
}

async fn query<R: OwnedRow>(
    session: &Session,
    connector: &Connector,
    cql: &str,
    values: impl SerializeRow,
) -> StoreResult<Vec<R>> {
    connector.rows(session.query_unpaged(cql, values).await.map_err(|error| connector.failed(error))?)
}
