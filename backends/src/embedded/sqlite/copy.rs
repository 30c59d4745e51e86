//! Copies a database as of one moment, row by row, so that none of its free pages comes along. These calls block.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, TransactionBehavior};
use spillway_domain::StoreResult;

use super::connection::{DatabaseConfig, open_writer};
use crate::embedded::files::unavailable;

pub struct DatabaseCopy {
    db: Connection,
    path: PathBuf,
}

/// The rows of a table for which a condition holds.
pub struct ExcludedRows {
    pub table: &'static str,
    pub condition: &'static str,
}

impl DatabaseCopy {
    /// Makes an empty database at `target`.
    pub fn prepare(source: &Path, target: &Path, config: DatabaseConfig) -> StoreResult<Self> {
        let copy = Self { db: open_writer(target, config)?, path: target.to_owned() };
        // A copy that fails is thrown away, so it needs no journal.
        copy.run("PRAGMA main.journal_mode = OFF")?;
        let attached = copy.db.execute("ATTACH CAST(? AS TEXT) AS source", [source.as_os_str().as_bytes()]);
        attached.map_err(|error| unavailable(source, error))?;
        Ok(copy)
    }

    /// Starts a read transaction on the source, so that the copy is as of now.
    pub fn begin_snapshot(&self) -> StoreResult<()> {
        self.run("BEGIN")?;
        self.for_each("SELECT name FROM source.sqlite_schema LIMIT 1", |_| Ok(()))
    }

    /// Copies the rows of every table, and commits.
    pub fn finish(&self, excluded: Option<ExcludedRows>) -> StoreResult<()> {
        self.for_each("SELECT name FROM main.sqlite_schema WHERE type = 'table'", |table| {
            let unwanted = excluded.iter().find(|it| it.table == table).map_or("FALSE", |it| it.condition);
            let wanted = format!("SELECT * FROM source.{table} WHERE NOT ({unwanted})");
            self.run(&format!("DELETE FROM main.{table}; INSERT INTO main.{table} {wanted}"))
        })?;
        self.run("COMMIT; DETACH source; PRAGMA journal_mode = WAL")
    }

    /// Streams the one text column of a query.
    pub fn for_each(&self, query: &str, mut each: impl FnMut(String) -> StoreResult<()>) -> StoreResult<()> {
        let failed = |error| unavailable(&self.path, error);
        let mut query = self.db.prepare(query).map_err(failed)?;
        query.query_map([], |row| row.get(0)).map_err(failed)?.try_for_each(|text| each(text.map_err(failed)?))
    }

    /// Whether a query with one parameter finds a row.
    pub fn exists(&self, query: &str, parameter: &str) -> StoreResult<bool> {
        let found = self.db.prepare_cached(query).and_then(|mut query| query.exists([parameter]));
        found.map_err(|error| unavailable(&self.path, error))
    }

    fn run(&self, sql: &str) -> StoreResult<()> {
        self.db.execute_batch(sql).map_err(|error| unavailable(&self.path, error))
    }
}

/// Blocks every write to a database, in any process, for as long as `work` takes.
pub fn with_write_lock(path: &Path, config: DatabaseConfig, work: impl FnOnce() -> StoreResult<()>) -> StoreResult<()> {
    let mut db = open_writer(path, config)?;
    let _lock =
        db.transaction_with_behavior(TransactionBehavior::Immediate).map_err(|error| unavailable(path, error))?;
    work()
}
