//! The record of the files and packs that a target has been given, by which the next pass skips them.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params, Row};
use spillway_domain::paste::PasteKey;
use spillway_domain::{Cause, StoreError, StoreResult, check_format};

/// What a backup holds, and what has been restored from it. Both are at the top of the backup.
pub const OF_BACKUP: &str = "backup.db";
pub const OF_RESTORE: &str = "restore.db";

const FORMAT: u32 = 1;
/// A commit that a power cut takes costs only some copying, so none waits for the disk.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = 1;
    CREATE TABLE IF NOT EXISTS pass (id TEXT NOT NULL) STRICT;
    CREATE TABLE IF NOT EXISTS objects (name TEXT PRIMARY KEY, tag TEXT NOT NULL, checksum BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS unchecked (key TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;";
const PAGE: u32 = 1000;

pub struct Manifest {
    db: Connection,
    path: PathBuf,
}

impl Manifest {
    pub fn open(path: &Path) -> StoreResult<Self> {
        let manifest = Self { db: Connection::open(path).map_err(|error| failed(path, error))?, path: path.into() };
        check_format(path.display(), manifest.one("PRAGMA user_version", [])?.map_or(0, |(it,)| it), FORMAT)?;
        manifest.db.execute_batch(SCHEMA).map_err(|error| failed(path, error))?;
        Ok(manifest)
    }

    pub fn is_of_pass(&self, id: &str) -> StoreResult<bool> {
        Ok(self.one::<(String,)>("SELECT id FROM pass WHERE id = ?", [id])?.is_some())
    }

    /// Forgets every object if the target's last pass had another manifest, since any of them may differ.
    pub fn follow(&self, last_pass: &str, pass: &str) -> StoreResult<()> {
        if !self.is_of_pass(last_pass)? {
            self.run("DELETE FROM objects", [])?;
        }
        self.run("DELETE FROM pass", [])?;
        self.run("INSERT INTO pass VALUES (?)", [pass])
    }

    /// The tag that the source gave the object when it was copied.
    pub fn tag(&self, name: impl Display) -> StoreResult<Option<String>> {
        Ok(self.one("SELECT tag FROM objects WHERE name = ?", [name.to_string()])?.map(|(tag,)| tag))
    }

    pub fn checksum(&self, name: impl Display) -> StoreResult<Option<blake3::Hash>> {
        let found = self.one::<([u8; 32],)>("SELECT checksum FROM objects WHERE name = ?", [name.to_string()])?;
        Ok(found.map(|(bytes,)| bytes.into()))
    }

    pub fn record(&self, name: impl Display, tag: &str, checksum: blake3::Hash) -> StoreResult<()> {
        self.run("INSERT OR REPLACE INTO objects VALUES (?, ?, ?)", (name.to_string(), tag, checksum.as_bytes()))
    }

    pub fn forget(&self, name: impl Display) -> StoreResult<()> {
        self.run("DELETE FROM objects WHERE name = ?", [name.to_string()])
    }

    /// A page of the names that start with `prefix` and come after `after`.
    pub fn names(&self, prefix: &str, after: &str) -> StoreResult<Vec<String>> {
        let select = "SELECT name FROM objects WHERE name > max(?1, ?2) AND name < ?1 || x'ff' ORDER BY name LIMIT ?3";
        self.texts(select, (prefix, after, PAGE))
    }

    /// These pastes' rows or packs are about to change, so their bodies are to be checked.
    pub fn add_unchecked(&self, keys: impl IntoIterator<Item = PasteKey>) -> StoreResult<()> {
        self.for_each_key("INSERT OR IGNORE INTO unchecked VALUES (?)", keys)
    }

    pub fn remove_unchecked(&self, keys: impl IntoIterator<Item = PasteKey>) -> StoreResult<()> {
        self.for_each_key("DELETE FROM unchecked WHERE key = ?", keys)
    }

    /// A page of them, in order.
    pub fn unchecked(&self, after: Option<PasteKey>) -> StoreResult<Vec<PasteKey>> {
        let after = after.as_ref().map_or("", PasteKey::as_str);
        let keys = self.texts("SELECT key FROM unchecked WHERE key > ? ORDER BY key LIMIT ?", (after, PAGE))?;
        keys.iter().map(|key| key.parse().map_err(|error| failed(&self.path, error))).collect()
    }

    fn for_each_key(&self, sql: &str, keys: impl IntoIterator<Item = PasteKey>) -> StoreResult<()> {
        let transaction = self.db.unchecked_transaction().map_err(|error| failed(&self.path, error))?;
        keys.into_iter().try_for_each(|key| self.run(sql, [key.as_str()]))?;
        transaction.commit().map_err(|error| failed(&self.path, error))
    }

    fn run(&self, sql: &str, params: impl Params) -> StoreResult<()> {
        let done = self.db.prepare_cached(sql).and_then(|mut statement| statement.execute(params));
        done.map(drop).map_err(|error| failed(&self.path, error))
    }

    fn one<R>(&self, sql: &str, params: impl Params) -> StoreResult<Option<R>>
    where
        R: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        let found =
            self.db.prepare_cached(sql).and_then(|mut it| it.query_row(params, |row| row.try_into()).optional());
        found.map_err(|error| failed(&self.path, error))
    }

    fn texts(&self, sql: &str, params: impl Params) -> StoreResult<Vec<String>> {
        let found = self.db.prepare_cached(sql).and_then(|mut it| it.query_map(params, |row| row.get(0))?.collect());
        found.map_err(|error| failed(&self.path, error))
    }
}

fn failed(path: &Path, cause: impl Into<Cause>) -> StoreError {
    StoreError::unavailable("the backup", Cause::within(path.display(), cause))
}
