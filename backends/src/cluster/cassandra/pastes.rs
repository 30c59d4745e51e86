//! Pastes' rows, their places in lists, their heads, their removals and their last accesses.

use futures::future::try_join_all;
use jiff::Timestamp;
use scylla::statement::Consistency;
use spillway_domain::paste::{Head, Paste, PasteKey};
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::index::{ListEntry, Listing, PasteRow, PasteState};
use spillway_domain::{StoreResult, UserName, to_json};

use super::hour_buckets::{self, Direction, SeriesScan, hour_of};
use super::session::Cql;
use crate::index_row::{self, PasteColumns};

/// The write timestamp of an erasure: later than any paste's creation, whatever the eraser's clock says.
pub const END_OF_TIME: i64 = i64::MAX - 1;
const REMOVE_ATTEMPTS: usize = 6;
const CONCURRENT_WRITES: usize = 64;
const DELETE_FROM_LIST: &str = "DELETE FROM lists WHERE series = ? AND hour = ? AND created_at = ? AND key = ?";

pub const COLUMNS: &str = "key, id, owner, title, syntax, visibility, burn, size, checksum, created_at, expires_at,
    log_partition, log_offset, long_key, pack, pack_offset, encrypted, files_size, revision_of, revision";

pub async fn insert(cql: &Cql, row: &PasteRow) -> StoreResult<()> {
    let created_at = row.paste.created_at.as_microsecond();
    // A place must win over the upload's own write, which has none and may come late, and over an earlier place.
    let written_at =
        if row.place.is_some() { Timestamp::now().as_microsecond().max(created_at + 1) } else { created_at };
    // The row goes first, since `erase` finds the entries in lists through it.
    insert_row(cql, row, written_at).await?;
    insert_in_lists(cql, &row.paste, created_at).await?;
    let mark = |(series, hour): (String, _)| async move { hour_buckets::mark(cql, &series, hour).await };
    try_join_all(hours_in_lists(&row.paste).map(mark)).await.map(drop)
}

pub async fn insert_row(cql: &Cql, row: &PasteRow, at: i64) -> StoreResult<()> {
    let insert =
        format!("INSERT INTO pastes ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    cql.write_at(at, &insert, PasteColumns::new(row)).await
}

pub async fn insert_in_lists(cql: &Cql, paste: &Paste, at: i64) -> StoreResult<()> {
    write_lists(cql, "INSERT INTO lists (series, hour, created_at, key) VALUES (?, ?, ?, ?)", paste, at).await
}

pub async fn delete_from_lists(cql: &Cql, paste: &Paste, at: i64) -> StoreResult<()> {
    write_lists(cql, DELETE_FROM_LIST, paste, at).await
}

async fn write_lists(cql: &Cql, statement: &str, paste: &Paste, at: i64) -> StoreResult<()> {
    let (created_at, key) = (paste.created_at.as_microsecond(), paste.key.as_str());
    let write = |(series, hour)| cql.write_at(at, statement, (series, hour, created_at, key));
    try_join_all(hours_in_lists(paste).map(write)).await.map(drop)
}

pub async fn record_places(cql: &Cql, rows: &[PasteRow]) -> StoreResult<()> {
    for step in rows.chunks(CONCURRENT_WRITES) {
        try_join_all(step.iter().map(|row| cql.bounded(insert(cql, row)))).await?;
    }
    Ok(())
}

pub async fn created_at(cql: &Cql, key: PasteKey) -> StoreResult<Option<Timestamp>> {
    select(cql, key).await?.map(|columns| index_row::parse_time(columns.created_at)).transpose()
}

pub async fn find(cql: &Cql, key: PasteKey) -> StoreResult<PasteState> {
    Ok(match tokio::try_join!(nonce_and_head(cql, Consistency::Quorum, key), select(cql, key))? {
        ((Some(_), _), _) => PasteState::Removed,
        ((None, head), Some(columns)) => PasteState::Stored(columns.parse(head)?),
        ((None, _), None) => PasteState::Unknown,
    })
}

pub async fn head(cql: &Cql, key: PasteKey) -> StoreResult<Option<Head>> {
    index_row::parse_head(nonce_and_head(cql, Consistency::Quorum, key).await?.1)
}

pub async fn swap_head(cql: &Cql, key: PasteKey, old: Option<&Head>, new: &Head) -> StoreResult<bool> {
    const UPDATE: &str = "UPDATE removals SET head = ? WHERE key = ? IF head = ? AND nonce = null";
    let (old, new) = (old.map(to_json), to_json(new));
    match cql.compare_and_set(UPDATE, (&new, key.as_str(), &old)).await {
        // Writers that race make each other time out. A serial read settles whether the write was applied.
        Err(_) => Ok(nonce_and_head(cql, Consistency::Serial, key).await?.1 == Some(new)),
        outcome => outcome,
    }
}

pub async fn keys(cql: &Cql, after: Option<PasteKey>, limit: usize) -> StoreResult<Vec<PasteKey>> {
    let limit = i32::try_from(limit).unwrap_or(i32::MAX);
    let found: Vec<(String,)> = match after {
        Some(key) => {
            cql.rows("SELECT key FROM pastes WHERE token(key) > token(?) LIMIT ?", (key.as_str(), limit)).await?
        }
        None => cql.rows("SELECT key FROM pastes LIMIT ?", (limit,)).await?,
    };
    found.iter().map(|(key,)| index_row::parse_key(key)).collect()
}

pub async fn remove(cql: &Cql, key: PasteKey, nonce: i64) -> StoreResult<bool> {
    const UPDATE: &str = "UPDATE removals SET nonce = ? WHERE key = ? IF nonce = null";
    let (mut backoff, mut failure) = (Backoff::for_races(), cql.connector.unavailable("a removal is undecided"));
    for _ in 0..REMOVE_ATTEMPTS {
        let level = match cql.compare_and_set(UPDATE, (nonce, key.as_str())).await {
            Ok(true) => return Ok(true),
            // The stored removal may be our own earlier attempt.
            Ok(false) => Consistency::Quorum,
            Err(error) => {
                failure = error;
                Consistency::Serial
            }
        };
        match nonce_and_head(cql, level, key).await {
            Ok((Some(stored), _)) => return Ok(stored == nonce),
            Ok((None, _)) => {}
            Err(error) => failure = error,
        }
        backoff.wait().await;
    }
    Err(failure)
}

pub async fn erase(cql: &Cql, key: PasteKey) -> StoreResult<()> {
    if let Some(columns) = select(cql, key).await? {
        delete_from_lists(cql, &columns.parse(None)?.paste, END_OF_TIME).await?;
    }
    let delete = |statement| cql.write_at(END_OF_TIME, statement, (key.as_str(),));
    tokio::try_join!(delete("DELETE FROM pastes WHERE key = ?"), delete("DELETE FROM accesses WHERE key = ?")).map(drop)
}

pub async fn erase_first_revision(cql: &Cql, key: PasteKey) -> StoreResult<()> {
    cql.write_at(END_OF_TIME, "DELETE title, checksum FROM pastes WHERE key = ?", (key.as_str(),)).await
}

pub async fn record_accesses(cql: &Cql, accesses: &[(PasteKey, Timestamp)]) -> StoreResult<()> {
    for step in accesses.chunks(CONCURRENT_WRITES) {
        let writes: Vec<_> =
            step.iter().map(|&(key, time)| store_access(cql, key, time, time.as_microsecond())).collect();
        try_join_all(writes).await?;
    }
    Ok(())
}

pub async fn store_access(cql: &Cql, key: PasteKey, time: Timestamp, at: i64) -> StoreResult<()> {
    cql.write_at(at, "INSERT INTO accesses (key, accessed_at) VALUES (?, ?)", (key.as_str(), time.as_microsecond()))
        .await
}

pub async fn last_access(cql: &Cql, key: PasteKey) -> StoreResult<Option<Timestamp>> {
    let found = cql.row(Consistency::Quorum, "SELECT accessed_at FROM accesses WHERE key = ?", (key.as_str(),)).await?;
    found.map(|(micros,)| index_row::parse_time(micros)).transpose()
}

pub async fn list(cql: &Cql, listing: &Listing, after: Option<ListEntry>, limit: usize) -> StoreResult<Vec<ListEntry>> {
    const SELECT: &str =
        "SELECT created_at, key FROM lists WHERE series = ? AND hour = ? AND (created_at, key) < (?, ?) LIMIT ?";
    let (series, after) = (series_of(listing), index_row::list_cursor(after));
    let remembers_emptied_hours = matches!(listing, Listing::OwnedBy(_));
    let scan =
        SeriesScan { series: &series, after: &after, direction: Direction::Backward, limit, remembers_emptied_hours };
    let found = scan.collect(cql, |hour, at_most| cql.rows(SELECT, (&series, hour, after.0, &after.1, at_most)));
    found.await?.into_iter().map(index_row::parse_listed).collect()
}

/// Entries are deleted with their pastes, but a replica that was away then still has them, and in them the owner's
/// name. So this needs every replica.
pub async fn erase_list(cql: &Cql, owner: &UserName, at: i64) -> StoreResult<()> {
    const SELECT: &str = "SELECT created_at, key FROM lists WHERE series = ? AND hour = ?";
    let series = &series_of(&Listing::OwnedBy(owner.clone()));
    let erase_hour = async |hour: i64| {
        let entries: Vec<(i64, String)> = cql.rows_of_any(SELECT, (series, hour)).await?;
        for (created_at, key) in entries {
            cql.write_to_all(Some(at), DELETE_FROM_LIST, (series, hour, created_at, key)).await?;
        }
        StoreResult::Ok(())
    };
    for hours in hour_buckets::ever_marked(cql, series).await?.chunks(CONCURRENT_WRITES) {
        try_join_all(hours.iter().copied().map(&erase_hour)).await?;
    }
    hour_buckets::erase(cql, series).await
}

async fn select(cql: &Cql, key: PasteKey) -> StoreResult<Option<PasteColumns>> {
    cql.row(Consistency::Quorum, &format!("SELECT {COLUMNS} FROM pastes WHERE key = ?"), (key.as_str(),)).await
}

async fn nonce_and_head(cql: &Cql, level: Consistency, key: PasteKey) -> StoreResult<(Option<i64>, Option<String>)> {
    Ok(cql.row(level, "SELECT nonce, head FROM removals WHERE key = ?", (key.as_str(),)).await?.unwrap_or_default())
}

/// The series and the hour of each list that has the paste.
pub fn hours_in_lists(paste: &Paste) -> impl Iterator<Item = (String, i64)> + use<> {
    let listings = [paste.is_listed().then_some(Listing::Public), paste.owner.clone().map(Listing::OwnedBy)];
    let hour = hour_of(paste.created_at.as_microsecond());
    listings.map(|listing| listing.as_ref().map(|listing| (series_of(listing), hour))).into_iter().flatten()
}

fn series_of(listing: &Listing) -> String {
    match listing {
        Listing::Public => "public".into(),
        Listing::OwnedBy(owner) => format!("owner/{owner}"),
    }
}
