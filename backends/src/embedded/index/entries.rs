//! Exports, imports and discards entries.

use std::time::Duration;

use rusqlite::{Connection, Row};
use spillway_domain::paste::PasteKey;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::index::entries::{Cursor, Entry, PAGE_ENTRIES, Page, Table};
use spillway_domain::{StoreResult, to_json};

use super::documents::{DELETE_DOCUMENT, max_ttl_micros, now_micros, store_document};
use super::{erasures, pastes};
use crate::index_row::{self, PasteColumns};

/// Each selects the rows after a cursor, `?1`, and gives its own cursor as its last column.
fn query(table: Table) -> String {
    let by_key = |columns: &str, from: &str, key: &str| {
        format!("SELECT {columns}, {key} FROM {from} WHERE {key} > ?1 ORDER BY {key}")
    };
    let by_pair = |from: &str, pair: &str, first: &str| {
        let after = format!("({pair}) > (ifnull(nullif(?1, '') ->> 0, {first}), ifnull(nullif(?1, '') ->> 1, ''))");
        format!("SELECT *, json_array({pair}) FROM {from} AND {after} ORDER BY {pair}")
    };
    match table {
        Table::Removals => by_key("key, ifnull(nonce, 0)", "removals", "key"),
        Table::Heads => by_key("key, head", "heads", "key"),
        Table::Accesses => by_key("key, accessed_at", "accesses", "key"),
        Table::Pastes => {
            by_key(pastes::COLUMNS, "pastes LEFT JOIN titles USING (key) LEFT JOIN places USING (id)", "pastes.key")
        }
        Table::Erasures => by_pair("erasures WHERE TRUE", "due, key", &i64::MIN.to_string()),
        Table::Documents => by_pair("documents WHERE shelf != 'salts'", "shelf, name", "''"),
        Table::Salts => by_pair("documents WHERE shelf = 'salts'", "shelf, name", "''"),
    }
}

pub fn export(db: &Connection, table: Table, after: Option<Cursor>) -> rusqlite::Result<StoreResult<Page>> {
    let mut select = db.prepare_cached(&format!("{} LIMIT {PAGE_ENTRIES}", query(table)))?;
    let (after, last_column) = (after.unwrap_or_default(), select.column_count() - 1);
    let (mut rows, mut entries, mut next) = (select.query([String::from_utf8_lossy(&after)])?, Vec::new(), None);
    while let Some(row) = rows.next()? {
        entries.push(entry_in(table, row)?);
        if entries.len() == PAGE_ENTRIES {
            next = Some(row.get::<_, String>(last_column)?.into_bytes());
        }
    }
    let entries = entries.into_iter().filter_map(Result::transpose).collect::<StoreResult<_>>();
    Ok(entries.map(|entries| Page { entries, next }))
}

/// `None` for a document that has lapsed, and for an erasure that is damaged.
fn entry_in(table: Table, row: &Row) -> rusqlite::Result<StoreResult<Option<Entry>>> {
    Ok(match table {
        Table::Removals => index_row::removal_entry(row.try_into()?).map(Some),
        Table::Heads => index_row::head_entry(row.try_into()?),
        Table::Accesses => index_row::access_entry(row.try_into()?).map(Some),
        Table::Pastes => pastes::columns_in(row, row.get(0)?)?.parse(None).map(Entry::Paste).map(Some),
        Table::Erasures => Ok(index_row::parse_erasures(vec![row.try_into()?]).pop().map(Entry::Erasure)),
        Table::Documents | Table::Salts => {
            let left = row.get::<_, Option<i64>>("lapses_at")?.map(|lapses_at| lapses_at - now_micros());
            let (name, json) = (row.get("name")?, row.get("document")?);
            let document = |collection: Collection| {
                let ttl = left.map(|micros| Duration::from_micros(micros.unsigned_abs()));
                let is_live = left.is_none_or(|left| (1..=max_ttl_micros(collection)).contains(&left));
                is_live.then_some(Entry::Document { collection, name, json, ttl })
            };
            index_row::parse_collection(&row.get::<_, String>("shelf")?).map(document)
        }
    })
}

pub fn import(db: &Connection, entry: &Entry) -> rusqlite::Result<()> {
    let store = |table: &str, key: &PasteKey, value: &dyn rusqlite::ToSql| {
        db.prepare_cached(&format!("INSERT OR REPLACE INTO {table} VALUES (?, ?)"))?.execute((key.as_str(), value))
    };
    match entry {
        Entry::Removal { key, nonce } => store("removals", key, nonce).map(drop),
        Entry::Head { key, head } => store("heads", key, &to_json(head)).map(drop),
        Entry::Access { key, at } => store("accesses", key, &at.as_microsecond()).map(drop),
        Entry::Paste(row) => {
            discard(db, entry)?;
            pastes::store(db, &PasteColumns::new(row), row.paste.is_listed())
        }
        Entry::Erasure(erasure) => erasures::queue(db, *erasure),
        Entry::Document { collection, name, json, ttl } => store_document(db, *collection, name, json, *ttl),
    }
}

pub fn discard(db: &Connection, entry: &Entry) -> rusqlite::Result<()> {
    let delete = |sql: &str, key: &PasteKey| db.prepare_cached(sql)?.execute([key.as_str()]).map(drop);
    match entry {
        Entry::Removal { key, .. } => delete("DELETE FROM removals WHERE key = ?", key),
        Entry::Head { key, .. } => delete("DELETE FROM heads WHERE key = ?", key),
        Entry::Access { key, .. } => delete("DELETE FROM accesses WHERE key = ?", key),
        Entry::Paste(row) => pastes::DELETE_ROW.iter().try_for_each(|sql| delete(sql, &row.paste.key)),
        Entry::Erasure(erasure) => erasures::finish(db, *erasure),
        Entry::Document { collection, name, .. } => {
            db.prepare_cached(DELETE_DOCUMENT)?.execute((collection.name(), name)).map(drop)
        }
    }
}
