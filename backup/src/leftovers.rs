//! What a target holds that the source has yet to be seen to hold. It is kept in a temporary file, whatever its size.

use rusqlite::{Connection, OptionalExtension};
use spillway_domain::{StoreError, StoreResult};

/// One transaction that is never committed, so that nothing is written until the cache is full.
const SCHEMA: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -4096; BEGIN;
    CREATE TABLE leftovers (name TEXT PRIMARY KEY, summary INTEGER NOT NULL) STRICT, WITHOUT ROWID;";

pub struct Leftovers {
    db: Connection,
    count: usize,
}

impl Leftovers {
    pub fn new() -> StoreResult<Self> {
        let db = Connection::open("").and_then(|db| db.execute_batch(SCHEMA).map(|()| db)).map_err(failed)?;
        Ok(Self { db, count: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// `summary` is a size or a hash.
    pub fn add(&mut self, name: &str, summary: u64) -> StoreResult<()> {
        let insert = self.db.prepare_cached("INSERT OR IGNORE INTO leftovers VALUES (?, ?)");
        self.count += insert.and_then(|mut it| it.execute((name, summary.cast_signed()))).map_err(failed)?;
        Ok(())
    }

    /// Returns its summary, if it was there.
    pub fn take(&mut self, name: &str) -> StoreResult<Option<u64>> {
        if self.is_empty() {
            return Ok(None);
        }
        let delete = self.db.prepare_cached("DELETE FROM leftovers WHERE name = ? RETURNING summary");
        let found = delete.and_then(|mut it| it.query_row([name], |row| row.get(0)).optional()).map_err(failed)?;
        self.count -= usize::from(found.is_some());
        Ok(found.map(i64::cast_unsigned))
    }

    /// Takes any one, and returns its name.
    pub fn pop(&mut self) -> StoreResult<Option<String>> {
        let last: Option<String> =
            self.db.query_row("SELECT max(name) FROM leftovers", [], |row| row.get(0)).map_err(failed)?;
        last.iter().try_for_each(|name| self.take(name).map(drop))?;
        Ok(last)
    }
}

fn failed(error: rusqlite::Error) -> StoreError {
    StoreError::unavailable("the temporary folder", error)
}
