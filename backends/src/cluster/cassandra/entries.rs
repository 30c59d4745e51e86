//! Exports, imports and discards entries.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use spillway_domain::accounts::User;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::index::entries::{Cursor, Entry, Page, Table};
use spillway_domain::{StoreResult, to_json};

use super::connector::OwnedRow;
use super::session::Cql;
use super::{documents, erasures, hour_buckets, pastes};
use crate::index_row::{self, PasteColumns};

/// Imports are dated this far back. So each wins over the last pass's, and loses to all that nodes write afterwards,
/// even if this machine's clock is ahead of Cassandra's.
const BACKDATED_BY: Duration = Duration::from_hours(1);
const WRITES_AT_ONCE: usize = 128;

pub async fn export(cql: &Cql, table: Table, after: Option<Cursor>) -> StoreResult<Page> {
    let documents = |table| format!("SELECT shelf, name, document, ttl(document) FROM {table}");
    match table {
        Table::Removals => {
            let entry =
                |(key, nonce): (_, Option<i64>)| nonce.map(|it| index_row::removal_entry((key, it))).transpose();
            page(cql, "SELECT key, nonce FROM removals", after, entry).await
        }
        Table::Heads => page(cql, "SELECT key, head FROM removals", after, index_row::head_entry).await,
        Table::Accesses => {
            page(cql, "SELECT key, accessed_at FROM accesses", after, |it| index_row::access_entry(it).map(Some)).await
        }
        Table::Pastes => {
            let entry = |columns: PasteColumns| Ok(Some(Entry::Paste(columns.parse(None)?)));
            page(cql, &format!("SELECT {} FROM pastes", pastes::COLUMNS), after, entry).await
        }
        Table::Erasures => {
            let entry = |columns| Ok(index_row::parse_erasures(vec![columns]).pop().map(Entry::Erasure));
            page(cql, &format!("SELECT {} FROM erasures", erasures::COLUMNS), after, entry).await
        }
        Table::Documents => {
            // Format 1 kept the salts here.
            let is_salt = |it: &Entry| matches!(it, Entry::Document { collection: Collection::Salts, .. });
            page(cql, &documents("documents"), after, |it| Ok(documents::entry(it)?.filter(|it| !is_salt(it)))).await
        }
        Table::Salts => page(cql, &documents("salts"), after, documents::entry).await,
    }
}

async fn page<R: OwnedRow>(
    cql: &Cql,
    select: &str,
    after: Option<Cursor>,
    entry: impl Fn(R) -> StoreResult<Option<Entry>>,
) -> StoreResult<Page> {
    let (rows, next) = cql.page(select, after).await?;
    Ok(Page { entries: rows.into_iter().filter_map(|row| entry(row).transpose()).collect::<StoreResult<_>>()?, next })
}

pub async fn import(cql: &Cql, entries: &[Entry]) -> StoreResult<()> {
    for step in entries.chunks(WRITES_AT_ONCE) {
        // The marks go first: after a crash, a row that is found in place is not written again.
        let rows = step.iter().filter_map(|it| if let Entry::Paste(row) = it { Some(&row.paste) } else { None });
        let hours: BTreeSet<_> = rows.flat_map(pastes::hours_in_lists).collect();
        try_join_all(hours.iter().map(|(series, hour)| hour_buckets::mark(cql, series, *hour))).await?;
        try_join_all(step.iter().map(|entry| import_one(cql, entry, backdated()))).await?;
    }
    Ok(())
}

async fn import_one(cql: &Cql, entry: &Entry, at: i64) -> StoreResult<()> {
    match entry {
        Entry::Removal { key, nonce } => {
            cql.write_at(at, "UPDATE removals SET nonce = ? WHERE key = ?", (nonce, key.as_str())).await
        }
        Entry::Head { key, head } => {
            cql.write_at(at, "UPDATE removals SET head = ? WHERE key = ?", (to_json(head), key.as_str())).await
        }
        Entry::Access { key, at: time } => pastes::store_access(cql, *key, *time, at).await,
        Entry::Paste(row) => {
            pastes::insert_in_lists(cql, &row.paste, at).await?;
            pastes::insert_row(cql, row, at).await
        }
        Entry::Erasure(erasure) => {
            erasures::mark_hour(cql, *erasure).await?;
            erasures::queue(cql, *erasure).await
        }
        Entry::Document { collection, name, json, ttl } => {
            documents::put_at(cql, *collection, name, json, *ttl, at).await
        }
    }
}

pub async fn discard(cql: &Cql, entries: &[Entry]) -> StoreResult<()> {
    for step in entries.chunks(WRITES_AT_ONCE) {
        try_join_all(step.iter().map(|entry| discard_one(cql, entry, backdated()))).await?;
    }
    Ok(())
}

async fn discard_one(cql: &Cql, entry: &Entry, at: i64) -> StoreResult<()> {
    match entry {
        Entry::Removal { key, .. } => {
            cql.write_at(at, "DELETE nonce FROM removals WHERE key = ?", (key.as_str(),)).await
        }
        Entry::Head { key, .. } => cql.write_at(at, "DELETE head FROM removals WHERE key = ?", (key.as_str(),)).await,
        Entry::Access { key, .. } => cql.write_at(at, "DELETE FROM accesses WHERE key = ?", (key.as_str(),)).await,
        Entry::Paste(row) => {
            pastes::delete_from_lists(cql, &row.paste, at).await?;
            cql.write_at(at, "DELETE FROM pastes WHERE key = ?", (row.paste.key.as_str(),)).await
        }
        Entry::Erasure(erasure) => erasures::finish(cql, *erasure).await,
        Entry::Document { collection, name, json, .. } => {
            if let (Collection::Users, Ok(User { name, .. })) = (collection, serde_json::from_str(json)) {
                pastes::erase_list(cql, &name, at).await?;
            }
            documents::erase_at(cql, *collection, name, at).await
        }
    }
}

fn backdated() -> i64 {
    (Timestamp::now() - BACKDATED_BY).as_microsecond()
}
