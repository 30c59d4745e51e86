//! The queue of erasures.

use jiff::Timestamp;
use scylla::value::MaybeUnset;
use spillway_domain::StoreResult;
use spillway_domain::paste::PasteKey;
use spillway_domain::stores::index::Erasure;
use spillway_domain::stores::log::Position;

use super::hour_buckets::{self, Direction, SeriesScan, hour_of};
use super::session::Cql;
use crate::index_row;
use crate::shard::shard_of;

/// In the order of [`index_row::ErasureColumns`].
pub const COLUMNS: &str = "due, key, log_partition, log_offset, orphan_created_at, first_revision";
const SERIES: &str = "erasures";
/// An hour is split further, since every paste that expires on a date is due at the same midnight.
const SHARDS: u16 = 8;

fn shard(key: PasteKey) -> i16 {
    shard_of(key.as_str(), SHARDS).cast_signed()
}

pub async fn queue(cql: &Cql, erasure: Erasure) -> StoreResult<()> {
    const INSERT: &str = "INSERT INTO erasures (
            hour, shard, due, key, log_partition, log_offset, orphan_created_at, first_revision
        ) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let Erasure { due, key, position: Position { partition, offset }, orphan_created_at, is_first_revision } = erasure;
    let due = due.as_microsecond();
    // A null would be a tombstone.
    let created_at = MaybeUnset::from_option(orphan_created_at.map(Timestamp::as_microsecond));
    cql.write(INSERT, (hour_of(due), shard(key), due, key.as_str(), partition, offset, created_at, is_first_revision))
        .await?;
    mark_hour(cql, erasure).await
}

pub async fn mark_hour(cql: &Cql, erasure: Erasure) -> StoreResult<()> {
    hour_buckets::mark(cql, SERIES, hour_of(erasure.due.as_microsecond())).await
}

pub async fn due(cql: &Cql, until: Timestamp, after: Option<Erasure>, limit: usize) -> StoreResult<Vec<Erasure>> {
    // To sort several partitions, Cassandra first reads each up to its own limit, or else whole.
    let select = format!(
        "SELECT {COLUMNS} FROM erasures WHERE hour = ? AND shard IN ? AND (due, key) > (?, ?) AND (due) <= (?)
         ORDER BY due, key PER PARTITION LIMIT ? LIMIT ?"
    );
    let (until, after) = (until.as_microsecond(), index_row::erasure_cursor(after));
    let shards: Vec<i16> = (0..SHARDS.cast_signed()).collect();
    let scan = SeriesScan {
        series: SERIES,
        after: &after,
        direction: Direction::Forward { until },
        limit,
        remembers_emptied_hours: false,
    };
    let found = scan
        .collect(cql, |hour, at_most| cql.rows(&select, (hour, &shards, after.0, &after.1, until, at_most, at_most)));
    found.await.map(index_row::parse_erasures)
}

pub async fn finish(cql: &Cql, Erasure { due, key, .. }: Erasure) -> StoreResult<()> {
    let due = due.as_microsecond();
    let delete = "DELETE FROM erasures WHERE hour = ? AND shard = ? AND due = ? AND key = ?";
    cql.write(delete, (hour_of(due), shard(key), due, key.as_str())).await
}
