//! The statements that change the queue of erasures.

use jiff::Timestamp;
use rusqlite::Connection;
use spillway_domain::stores::index::Erasure;
use spillway_domain::stores::log::Position;

pub fn queue(db: &Connection, erasure: Erasure) -> rusqlite::Result<()> {
    let Erasure { due, key, position: Position { partition, offset }, orphan_created_at, is_first_revision } = erasure;
    let created_at = orphan_created_at.map(Timestamp::as_microsecond);
    let entry = (due.as_microsecond(), key.as_str(), partition, offset, created_at, is_first_revision);
    db.prepare_cached("INSERT OR REPLACE INTO erasures VALUES (?, ?, ?, ?, ?, ?)")?.execute(entry).map(drop)
}

pub fn finish(db: &Connection, Erasure { due, key, .. }: Erasure) -> rusqlite::Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM erasures WHERE due = ? AND key = ?")?;
    delete.execute((due.as_microsecond(), key.as_str())).map(drop)
}
