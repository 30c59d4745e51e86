//! Collections of documents, and their compare-and-set.

use std::time::Duration;

use scylla::serialize::row::SerializeRow;
use scylla::statement::Consistency;
use spillway_domain::StoreResult;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::index::entries::Entry;
use spillway_domain::stores::index::{Collection, Ttl};
use tokio::time::timeout;

use super::session::Cql;
use crate::index_row;
use crate::shard::shard_of;

const ONE_ROW: &str = "shelf = ? AND shard = ? AND name = ?";
const SHARDS_PER_QUERY: usize = 64;
const SWAP_ATTEMPTS: usize = 8;
const ALL_REPLICAS_WAIT: Duration = Duration::from_millis(500);
/// A document carries the nonces of its last swaps, newest first. After a timeout they tell whose swap was applied,
/// which its text cannot: two nodes that lease the same block write the same text.
const REMEMBERED_WRITERS: usize = 32;
/// Cassandra's limit.
const MAX_TTL: Duration = Duration::from_secs(20 * 365 * 24 * 60 * 60);
/// What a deleted document holds for the rest of its ttl. A tombstone is purged in time, after which a
/// replica that missed it would bring a revoked key back.
const DELETED: &str = "";
/// The ttl of a deleted document in the collections that are often read whole, and where its return does no harm.
const DELETED_TTL: Duration = Duration::from_secs(10 * 24 * 60 * 60);

#[derive(Clone, Copy)]
pub enum DocumentChange<'a> {
    Store(&'a str, Ttl),
    Delete,
}

/// Part of the stored format. A collection that is small and listed often is one partition.
fn shards(collection: Collection) -> u16 {
    match collection {
        Collection::System | Collection::Notices | Collection::Salts => 1,
        Collection::Reports | Collection::Forgotten | Collection::DeletedRevisions => 16,
        Collection::Users | Collection::ApiKeys | Collection::Identities => 256,
        Collection::Sessions | Collection::Claims | Collection::Outbox => 4096,
    }
}

fn table(collection: Collection) -> &'static str {
    if collection == Collection::Salts { "salts" } else { "documents" }
}

fn shard(collection: Collection, name: &str) -> i16 {
    shard_of(name, shards(collection)).cast_signed()
}

/// Cassandra counts a TTL from the start of the current second, so adding 1 avoids early expiry. 0 is for ever.
fn ttl_seconds(ttl: Ttl) -> i32 {
    ttl.map_or(0, |ttl| ttl.saturating_add(Duration::from_secs(1)).min(MAX_TTL).as_secs() as i32)
}

#[derive(Default)]
struct StoredDocument {
    document: Option<String>,
    writers: Option<Vec<i64>>,
    seconds_left: Option<i32>,
}

async fn select(cql: &Cql, level: Consistency, collection: Collection, name: &str) -> StoreResult<StoredDocument> {
    let select = format!("SELECT document, writers, ttl(document) FROM {} WHERE {ONE_ROW}", table(collection));
    let read = |level| cql.row(level, &select, (collection.name(), shard(collection, name), name));
    let mut found = read(level).await?;
    // After replication is raised, and until a repair, a quorum may be replicas that never had the row, and a `System`
    // document would be created over the real one. So all are asked; if one is down, the quorum's answer is used.
    if found.is_none() && collection == Collection::System {
        found = timeout(ALL_REPLICAS_WAIT, read(Consistency::All)).await.ok().and_then(Result::ok).flatten();
    }
    let Some((document, writers, seconds_left)) = found else { return Ok(StoredDocument::default()) };
    Ok(StoredDocument { document: Option::filter(document, |text: &String| text != DELETED), writers, seconds_left })
}

pub async fn get(cql: &Cql, collection: Collection, name: &str) -> StoreResult<Option<String>> {
    Ok(select(cql, Consistency::Quorum, collection, name).await?.document)
}

pub async fn all(cql: &Cql, collection: Collection) -> StoreResult<Vec<(String, String)>> {
    let shards: Vec<i16> = (0..shards(collection).cast_signed()).collect();
    let mut documents = Vec::new();
    for shards in shards.chunks(SHARDS_PER_QUERY) {
        let select = format!("SELECT name, document FROM {} WHERE shelf = ? AND shard IN ?", table(collection));
        let found = cql.paged_rows::<(String, String)>(&select, (collection.name(), shards)).await?;
        documents.extend(found.into_iter().filter(|(_, document)| document != DELETED));
    }
    Ok(documents)
}

/// From the collection, the name, the document and the seconds that it has left.
pub fn entry((shelf, name, json, left): (String, String, Option<String>, Option<i32>)) -> StoreResult<Option<Entry>> {
    let collection = index_row::parse_collection(&shelf)?;
    let ttl = left.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into()));
    Ok(json.filter(|json| json != DELETED).map(|json| Entry::Document { collection, name, json, ttl }))
}

pub async fn put(cql: &Cql, collection: Collection, name: &str, new: &str, ttl: Ttl) -> StoreResult<()> {
    cql.write(&overwrite(collection), overwrite_values(collection, name, new, ttl)).await
}

pub async fn put_at(cql: &Cql, collection: Collection, name: &str, new: &str, ttl: Ttl, at: i64) -> StoreResult<()> {
    cql.write_at(at, &overwrite(collection), overwrite_values(collection, name, new, ttl)).await
}

fn overwrite(collection: Collection) -> String {
    format!("UPDATE {} USING TTL ? SET document = ?, writers = ? WHERE {ONE_ROW}", table(collection))
}

fn overwrite_values(collection: Collection, name: &str, new: &str, ttl: Ttl) -> impl SerializeRow {
    (ttl_seconds(ttl), new, vec![rand::random::<i64>()], collection.name(), shard(collection, name), name)
}

pub async fn swap(
    cql: &Cql,
    collection: Collection,
    name: &str,
    old: Option<&str>,
    change: DocumentChange<'_>,
) -> StoreResult<bool> {
    let update = format!(
        "UPDATE {} USING TTL ? SET document = ?, writers = ? WHERE {ONE_ROW} IF writers = ?",
        table(collection)
    );
    let (nonce, mut backoff) = (rand::random::<i64>(), Backoff::for_races());
    // The first attempt whose outcome is unknown: the writer that it meant to follow, and its error.
    let mut in_doubt = None;
    for _ in 0..SWAP_ATTEMPTS {
        let level = if in_doubt.is_some() { Consistency::Serial } else { Consistency::Quorum };
        let current = select(cql, level, collection, name).await?;
        let writers = current.writers.as_deref().unwrap_or_default();
        if writers.contains(&nonce) {
            return Ok(true);
        }
        if let Some((_, error)) = in_doubt.take_if(|(followed, _)| may_have_dropped_out(*followed, writers)) {
            return Err(error);
        }
        if current.document.as_deref() != old {
            return Ok(false);
        }
        let with_ours: Vec<i64> = [nonce].iter().chain(writers).take(REMEMBERED_WRITERS).copied().collect();
        let (seconds, new) = match change {
            DocumentChange::Store(new, ttl) => (ttl_seconds(ttl), new),
            DocumentChange::Delete if matches!(collection, Collection::Reports | Collection::Forgotten) => {
                (ttl_seconds(Some(DELETED_TTL)), DELETED)
            }
            DocumentChange::Delete => (current.seconds_left.map_or(0, |left| left.max(1)), DELETED),
        };
        let values = (seconds, new, with_ours, collection.name(), shard(collection, name), name, &current.writers);
        match cql.compare_and_set(&update, values).await {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(error) => {
                in_doubt.get_or_insert((writers.first().copied(), error));
                backoff.wait().await;
            }
        }
    }
    Err(in_doubt.map_or_else(|| cql.connector.unavailable("a document has too many writers"), |(_, error)| error))
}

/// Deletes the row itself, whose key is the name.
pub async fn erase(cql: &Cql, collection: Collection, name: &str) -> StoreResult<()> {
    let row = require_every_replica(cql, collection, name).await?;
    cql.compare_and_set(&format!("DELETE FROM {} WHERE {ONE_ROW} IF EXISTS", table(collection)), row).await.map(drop)
}

/// The same for a row that [`put_at`] wrote.
pub async fn erase_at(cql: &Cql, collection: Collection, name: &str, at: i64) -> StoreResult<()> {
    let row = require_every_replica(cql, collection, name).await?;
    cql.write_at(at, &format!("DELETE FROM {} WHERE {ONE_ROW}", table(collection)), row).await
}

/// A replica that missed a row's deletion would bring it back. Returns the row's key.
async fn require_every_replica<'a>(
    cql: &Cql,
    collection: Collection,
    name: &'a str,
) -> StoreResult<(&'static str, i16, &'a str)> {
    let row = (collection.name(), shard(collection, name), name);
    let select = format!("SELECT name FROM {} WHERE {ONE_ROW}", table(collection));
    cql.row::<(String,)>(Consistency::All, &select, row).await.map(|_| row)
}

/// Whether so many swaps came since `followed` that our nonce, if our swap was applied, has dropped out of `writers`.
fn may_have_dropped_out(followed: Option<i64>, writers: &[i64]) -> bool {
    writers.len() == REMEMBERED_WRITERS && followed.is_none_or(|followed| !writers.contains(&followed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ttl_gains_a_second_up_to_cassandras_limit_and_none_is_for_ever() {
        let ttls = [None, Some(Duration::ZERO), Some(Duration::from_secs(60)), Some(Duration::MAX)];
        assert_eq!(ttls.map(ttl_seconds), [0, 1, 61, 630_720_000]);
    }

    #[test]
    fn a_nonce_can_have_dropped_out_only_of_a_full_list_that_lost_its_predecessor() {
        let full: Vec<i64> = (0..).take(REMEMBERED_WRITERS).collect();
        assert!(may_have_dropped_out(Some(-1), &full) && may_have_dropped_out(None, &full));
        assert!(!may_have_dropped_out(Some(5), &full) && !may_have_dropped_out(Some(-1), &full[1..]));
    }
}
