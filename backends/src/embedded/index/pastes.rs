//! The statements on a paste's row, its place and its last access.

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use spillway_domain::paste::PasteKey;

use crate::embedded::sqlite::PADDING_BYTES;
use crate::index_row::PasteColumns;

fn is_removed(db: &Connection, key: &str) -> rusqlite::Result<bool> {
    db.prepare_cached("SELECT 1 FROM removals WHERE key = ?")?.exists([key])
}

pub fn insert(db: &Connection, paste: &PasteColumns, listed: bool) -> rusqlite::Result<()> {
    if is_removed(db, &paste.key)? {
        return Ok(());
    }
    db.prepare_cached("INSERT OR IGNORE INTO pastes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(
        params![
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
        ],
    )?;
    if let Some(title) = &paste.title {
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

/// Whether the paste is removed, and its row.
pub fn select(db: &Connection, key: PasteKey) -> rusqlite::Result<(bool, Option<PasteColumns>)> {
    let mut select = db.prepare_cached(
        "SELECT pastes.key, pastes.id, owner, title, syntax, visibility, burn, size, checksum, created_at, expires_at,
                log_partition, log_offset, long_key, pack, pack_offset, EXISTS (SELECT 1 FROM removals WHERE key = ?1)
         FROM (SELECT 1) LEFT JOIN pastes ON pastes.key = ?1
         LEFT JOIN titles ON titles.key = ?1 LEFT JOIN places ON places.id = pastes.id",
    )?;
    let columns = |row: &Row, key| -> rusqlite::Result<_> {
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
        })
    };
    select.query_row([key.as_str()], |row| {
        let stored: Option<String> = row.get(0)?;
        Ok((row.get(16)?, stored.map(|key| columns(row, key)).transpose()?))
    })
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
