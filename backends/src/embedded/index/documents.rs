//! The statements on documents.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use spillway_domain::stores::index::{Collection, Ttl};

use crate::embedded::sqlite::PADDING_BYTES;

/// Whether a document has not expired. `?2` is the time, and `?3` is [`max_ttl_micros`].
pub const UNEXPIRED: &str = "ifnull(lapses_at - ?2 BETWEEN 1 AND ?3, TRUE)";
pub const DELETE_DOCUMENT: &str = "DELETE FROM documents WHERE shelf = ? AND name = ?";

pub fn select_document(db: &Connection, collection: Collection, name: &str) -> rusqlite::Result<Option<String>> {
    db.prepare_cached(&format!("SELECT document FROM documents WHERE shelf = ?1 AND name = ?4 AND {UNEXPIRED}"))?
        .query_row((collection.name(), now_micros(), max_ttl_micros(collection), name), |row| row.get(0))
        .optional()
}

pub fn store_document(
    db: &Connection,
    collection: Collection,
    name: &str,
    document: &str,
    ttl: Ttl,
) -> rusqlite::Result<()> {
    let lapses_at = ttl.map(|ttl| Timestamp::now().checked_add(ttl).unwrap_or(Timestamp::MAX).as_microsecond());
    // An old salt would turn that day's visitors back into addresses.
    let padding = if collection == Collection::Salts { PADDING_BYTES } else { 0 };
    db.prepare_cached("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, zeroblob(?), ?)")?
        .execute((collection.name(), name, lapses_at, padding, document))
        .map(drop)
}

/// Leases and notices have a ttl of seconds. One that expires much later was written while the clock was ahead, and
/// would otherwise last until the clock got there again.
pub fn max_ttl_micros(collection: Collection) -> i64 {
    if matches!(collection, Collection::System | Collection::Notices) { 2 * 60 * 1_000_000 } else { i64::MAX }
}

pub fn now_micros() -> i64 {
    Timestamp::now().as_microsecond()
}
