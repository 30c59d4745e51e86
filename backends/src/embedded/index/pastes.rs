//! The statements on a paste's row, its place, its head and its last access.

use std::sync::LazyLock;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use spillway_domain::paste::PasteKey;

use crate::embedded::sqlite::PADDING_BYTES;
use crate::index_row::PasteColumns;

/// In the order of [`PasteColumns`].
pub const COLUMNS: &str = "pastes.key, pastes.id, owner, title, syntax, visibility, burn, size, checksum, created_at,
    expires_at, log_partition, log_offset, long_key, pack, pack_offset, encrypted, files_size, revision_of, revision";
pub const DELETE_ROW: [&str; 3] = [
    "DELETE FROM places WHERE id = (SELECT id FROM pastes WHERE key = ?)",
    "DELETE FROM pastes WHERE key = ?",
    "DELETE FROM titles WHERE key = ?",
];

fn is_removed(db: &Connection, key: &str) -> rusqlite::Result<bool> {
    db.prepare_cached("SELECT 1 FROM removals WHERE key = ?")?.exists([key])
}

pub fn insert(db: &Connection, paste: &PasteColumns, listed: bool) -> rusqlite::Result<()> {
    if is_removed(db, &paste.key)? { Ok(()) } else { insert_row(db, paste, listed) }
}

/// Stores a row and its place, even if the paste is removed.
pub fn store(db: &Connection, paste: &PasteColumns, listed: bool) -> rusqlite::Result<()> {
    insert_row(db, paste, listed)?;
    if paste.pack.is_some() { store_place(db, paste, listed) } else { Ok(()) }
}

fn insert_row(db: &Connection, paste: &PasteColumns, listed: bool) -> rusqlite::Result<()> {
    let insert = "INSERT OR IGNORE INTO pastes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let inserted = db.prepare_cached(insert)?.execute(params![
        paste.key,
        paste.id,
        paste.owner,
        paste.syntax,
        paste.visibility,
        paste.burn,
        listed,
        paste.size,
        paste.checksum,
        paste.created_at,
        paste.expires_at,
        paste.log_partition,
        paste.log_offset,
        paste.long_key,
        paste.encrypted,
        paste.files_size,
        paste.revision_of,
        paste.revision,
    ])?;
    // A row that was there already may have had its title erased.
    if let Some(title) = paste.title.as_ref().filter(|_| inserted > 0) {
        let columns = (&paste.key, PADDING_BYTES, title);
        db.prepare_cached("INSERT OR IGNORE INTO titles VALUES (?, zeroblob(?), ?)")?.execute(columns)?;
    }
    Ok(())
}

pub fn store_place(db: &Connection, paste: &PasteColumns, listed: bool) -> rusqlite::Result<()> {
    let mut store = db.prepare_cached("INSERT OR REPLACE INTO places SELECT id, ?, ? FROM pastes WHERE key = ?")?;
    let place = (paste.pack, paste.pack_offset, &paste.key);
    if store.execute(place)? == 0 {
        insert(db, paste, listed)?;
        store.execute(place)?;
    }
    Ok(())
}

pub struct Found {
    pub is_removed: bool,
    pub columns: Option<PasteColumns>,
    pub head: Option<String>,
}

pub fn select(db: &Connection, key: PasteKey) -> rusqlite::Result<Found> {
    static SELECT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "SELECT {COLUMNS}, EXISTS (SELECT 1 FROM removals WHERE key = ?1), (SELECT head FROM heads WHERE key = ?1)
             FROM (SELECT 1) LEFT JOIN pastes ON pastes.key = ?1
             LEFT JOIN titles ON titles.key = ?1 LEFT JOIN places ON places.id = pastes.id"
        )
    });
    let mut select = db.prepare_cached(&SELECT)?;
    select.query_row([key.as_str()], |row| {
        let stored: Option<String> = row.get(0)?;
        let columns = stored.map(|key| columns_in(row, key)).transpose()?;
        Ok(Found { is_removed: row.get(20)?, columns, head: row.get(21)? })
    })
}

/// Of a row that starts with [`COLUMNS`].
pub fn columns_in(row: &Row, key: String) -> rusqlite::Result<PasteColumns> {
    Ok(PasteColumns {
        key,
        id: row.get(1)?,
        owner: row.get(2)?,
        title: row.get(3)?,
        syntax: row.get(4)?,
        visibility: row.get(5)?,
        burn: row.get(6)?,
        size: row.get(7)?,
        checksum: row.get(8)?,
        created_at: row.get(9)?,
        expires_at: row.get(10)?,
        log_partition: row.get(11)?,
        log_offset: row.get(12)?,
        long_key: row.get(13)?,
        pack: row.get(14)?,
        pack_offset: row.get(15)?,
        encrypted: row.get(16)?,
        files_size: row.get(17)?,
        revision_of: row.get(18)?,
        revision: row.get(19)?,
    })
}

pub fn swap_head(db: &Connection, key: PasteKey, old: Option<&str>, new: &str) -> rusqlite::Result<bool> {
    let mut select = db.prepare_cached("SELECT head FROM heads WHERE key = ?")?;
    let current: Option<String> = select.query_row([key.as_str()], |row| row.get(0)).optional()?;
    let matches = current.as_deref() == old && !is_removed(db, key.as_str())?;
    if matches {
        db.prepare_cached("INSERT OR REPLACE INTO heads VALUES (?, ?)")?.execute((key.as_str(), new))?;
    }
    Ok(matches)
}

pub fn store_access(db: &Connection, key: PasteKey, time: Timestamp) -> rusqlite::Result<()> {
    if is_removed(db, key.as_str())? {
        return Ok(());
    }
    db.prepare_cached(
        "INSERT INTO accesses VALUES (?1, ?2) ON CONFLICT DO UPDATE SET accessed_at = max(accessed_at, ?2)",
    )?
    .execute((key.as_str(), time.as_microsecond()))
    .map(drop)
}
