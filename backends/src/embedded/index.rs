//! The index in one SQLite file.

use std::path::Path;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use spillway_domain::paste::PasteKey;
use spillway_domain::stores::index::{Collection, Erasure, Index, ListEntry, Listing, PasteRow, PasteState, Ttl};
use spillway_domain::{StoreResult, UserName};

use super::files::{create_private_folder, run_blocking};
use super::sqlite::{Database, DatabaseConfig, ExcludedRows, PADDING_BYTES, Statements};
use crate::index_row::{self, PasteColumns};

pub const FILE: &str = "index.db";
/// The key of every paste that may have an object. A paste that is removed and not yet erased comes twice.
pub const EVERY_KEY: &str = "SELECT key FROM pastes UNION ALL SELECT key FROM removals";
/// A backup leaves out the salts: with a day's salt, its visitors can be turned back into addresses.
pub const SALTS: ExcludedRows = ExcludedRows { table: "documents", condition: "shelf = 'salts'" };
pub const CONFIG: DatabaseConfig = DatabaseConfig {
    schema: include_str!("index.sql"),
    migrations: &["ALTER TABLE pastes ADD COLUMN long_key TEXT"],
    secure_delete: true,
    is_background: false,
};
/// Expired documents deleted in one transaction.
const EXPIRED_STEP: usize = 2000;
/// Accesses recorded in one transaction.
const ACCESS_STEP: usize = 2000;

/// Whether a document has not expired. `?2` is the time, and `?3` is [`max_ttl_micros`].
const UNEXPIRED: &str = "ifnull(lapses_at - ?2 BETWEEN 1 AND ?3, TRUE)";
const DELETE_DOCUMENT: &str = "DELETE FROM documents WHERE shelf = ? AND name = ?";

pub struct SqliteIndex(Database);

impl SqliteIndex {
    pub async fn open(folder: &Path) -> StoreResult<Self> {
        run_blocking(folder, create_private_folder).await?;
        Database::open(folder.join(FILE), CONFIG).await.map(Self)
    }

    /// A write of a few short rows.
    async fn write<T: Send + 'static>(&self, change: impl Statements<T>) -> StoreResult<T> {
        Ok(self.0.write(0, change).await?)
    }

    async fn execute(&self, sql: &'static str, params: impl Params + Send + 'static) -> StoreResult<()> {
        self.write(move |db| db.prepare_cached(sql)?.execute(params).map(drop)).await
    }

    async fn select<R>(&self, sql: impl Into<String>, params: impl Params + Send + 'static) -> StoreResult<Vec<R>>
    where
        R: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error> + Send + 'static,
    {
        let sql = sql.into();
        self.0.read(move |db| db.prepare_cached(&sql)?.query_map(params, |row| R::try_from(row))?.collect()).await
    }
}

#[async_trait]
impl Index for SqliteIndex {
    async fn insert(&self, row: &PasteRow) -> StoreResult<()> {
        let (columns, listed) = (PasteColumns::new(row), row.paste.is_listed());
        self.write(move |db| insert_paste(db, &columns, listed)).await
    }

    async fn find(&self, key: PasteKey) -> StoreResult<PasteState> {
        Ok(match self.0.look_up(move |db| select_paste(db, key)).await? {
            (true, _) => PasteState::Removed,
            (false, Some(columns)) => PasteState::Stored(columns.parse()?),
            (false, None) => PasteState::Unknown,
        })
    }

    async fn keys(&self, after: Option<PasteKey>, limit: usize) -> StoreResult<Vec<PasteKey>> {
        let page = (after.map(|key| key.to_string()).unwrap_or_default(), sql_limit(limit));
        let found: Vec<(String,)> =
            self.select("SELECT key FROM pastes WHERE key > ? ORDER BY key LIMIT ?", page).await?;
        found.iter().map(|(key,)| index_row::parse_key(key)).collect()
    }

    async fn remove(&self, key: PasteKey, nonce: i64) -> StoreResult<bool> {
        self.write(move |db| {
            let removal = (key.as_str(), nonce);
            db.prepare_cached("INSERT OR IGNORE INTO removals VALUES (?, ?)")?.execute(removal)?;
            db.prepare_cached("SELECT 1 FROM removals WHERE key = ? AND nonce = ?")?.exists(removal)
        })
        .await
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        const STEPS: [&str; 4] = [
            "INSERT OR IGNORE INTO removals VALUES (?, NULL)",
            "DELETE FROM pastes WHERE key = ?",
            "DELETE FROM titles WHERE key = ?",
            "DELETE FROM accesses WHERE key = ?",
        ];
        self.write(move |db| STEPS.iter().try_for_each(|sql| db.prepare_cached(sql)?.execute([key.as_str()]).map(drop)))
            .await
    }

    async fn record_accesses(&self, accesses: &[(PasteKey, Timestamp)]) -> StoreResult<()> {
        for step in accesses.chunks(ACCESS_STEP) {
            let step = step.to_vec();
            self.write(move |db| step.into_iter().try_for_each(|(key, time)| store_access(db, key, time))).await?;
        }
        Ok(())
    }

    async fn last_access(&self, key: PasteKey) -> StoreResult<Option<Timestamp>> {
        let mut found = self.select("SELECT accessed_at FROM accesses WHERE key = ?", [key.to_string()]).await?;
        found.pop().map(|(micros,)| index_row::parse_time(micros)).transpose()
    }

    async fn list(&self, listing: &Listing, after: Option<ListEntry>, limit: usize) -> StoreResult<Vec<ListEntry>> {
        const PAGE: &str = "(created_at, key) < (?, ?) ORDER BY created_at DESC, key DESC LIMIT ?";
        let sql = |filter| format!("SELECT created_at, key FROM pastes {filter} AND {PAGE}");
        let ((time, key), limit) = (index_row::list_cursor(after), sql_limit(limit));
        let found = match listing {
            Listing::Public => self.select(sql("WHERE listed"), (time, key, limit)).await?,
            Listing::OwnedBy(owner) => {
                self.select(sql("WHERE owner = ?"), (owner.to_string(), time, key, limit)).await?
            }
        };
        found.into_iter().map(index_row::parse_listed).collect()
    }

    async fn queue_erasure(&self, Erasure { due, key, position }: Erasure) -> StoreResult<()> {
        let entry = (due.as_microsecond(), key.to_string(), position.partition, position.offset);
        self.execute("INSERT OR REPLACE INTO erasures VALUES (?, ?, ?, ?)", entry).await
    }

    async fn due_erasures(&self, until: Timestamp, after: Option<Erasure>, limit: usize) -> StoreResult<Vec<Erasure>> {
        let sql = "SELECT * FROM erasures WHERE (due, key) > (?, ?) AND due <= ? ORDER BY due, key LIMIT ?";
        let (due, key) = index_row::erasure_cursor(after);
        self.select(sql, (due, key, until.as_microsecond(), sql_limit(limit))).await.map(index_row::parse_erasures)
    }

    async fn finish_erasure(&self, Erasure { due, key, .. }: Erasure) -> StoreResult<()> {
        self.execute("DELETE FROM erasures WHERE due = ? AND key = ?", (due.as_microsecond(), key.to_string())).await
    }

    async fn get(&self, collection: Collection, name: &str) -> StoreResult<Option<String>> {
        let name = name.to_owned();
        self.0.read(move |db| select_document(db, collection, &name)).await
    }

    async fn all(&self, collection: Collection) -> StoreResult<Vec<(String, String)>> {
        let found = self.0.read(move |db| {
            db.prepare_cached(&format!("SELECT name, document FROM documents WHERE shelf = ?1 AND {UNEXPIRED}"))?
                .query_map((collection.name(), now_micros(), max_ttl_micros(collection)), |row| row.try_into())?
                .collect()
        });
        found.await
    }

    async fn swap(
        &self,
        collection: Collection,
        name: &str,
        old: Option<&str>,
        new: &str,
        ttl: Ttl,
    ) -> StoreResult<bool> {
        let (name, old, new) = (name.to_owned(), old.map(str::to_owned), new.to_owned());
        let swapped = self.0.write(new.len(), move |db| {
            let matches = select_document(db, collection, &name)? == old;
            if matches {
                store_document(db, collection, &name, &new, ttl)?;
            }
            Ok(matches)
        });
        Ok(swapped.await?)
    }

    async fn delete(&self, collection: Collection, name: &str, old: &str) -> StoreResult<bool> {
        let (name, old) = (name.to_owned(), old.to_owned());
        self.write(move |db| {
            let matches = select_document(db, collection, &name)? == Some(old);
            if matches {
                db.prepare_cached(DELETE_DOCUMENT)?.execute((collection.name(), &name))?;
            }
            Ok(matches)
        })
        .await
    }

    async fn put(&self, collection: Collection, name: &str, new: &str, ttl: Ttl) -> StoreResult<()> {
        let (name, new) = (name.to_owned(), new.to_owned());
        Ok(self.0.write(new.len(), move |db| store_document(db, collection, &name, &new, ttl)).await?)
    }

    async fn erase_user(&self, name: &UserName) -> StoreResult<()> {
        self.execute(DELETE_DOCUMENT, (Collection::Users.name(), name.folded().to_string())).await
    }

    async fn scrub(&self) -> StoreResult<()> {
        self.reclaim().await?;
        self.0.rebuild().await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        let now = now_micros();
        let delete_expired = move |db: &Connection| {
            db.prepare_cached(
                "DELETE FROM documents WHERE rowid IN (SELECT rowid FROM documents WHERE lapses_at <= ? LIMIT ?)",
            )?
            .execute((now, sql_limit(EXPIRED_STEP)))
        };
        while self.write(delete_expired).await? == EXPIRED_STEP {}
        self.0.reclaim().await
    }
}

fn is_removed(db: &Connection, key: &str) -> rusqlite::Result<bool> {
    db.prepare_cached("SELECT 1 FROM removals WHERE key = ?")?.exists([key])
}

fn insert_paste(db: &Connection, paste: &PasteColumns, listed: bool) -> rusqlite::Result<()> {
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

/// Whether the paste is removed, and its row.
fn select_paste(db: &Connection, key: PasteKey) -> rusqlite::Result<(bool, Option<PasteColumns>)> {
    let mut select = db.prepare_cached(
        "SELECT pastes.key, id, owner, title, syntax, visibility, burn, size, checksum, created_at, expires_at,
                log_partition, log_offset, long_key, EXISTS (SELECT 1 FROM removals WHERE key = ?1)
         FROM (SELECT 1) LEFT JOIN pastes ON pastes.key = ?1 LEFT JOIN titles ON titles.key = ?1",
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
        })
    };
    select.query_row([key.as_str()], |row| {
        let stored: Option<String> = row.get(0)?;
        Ok((row.get(14)?, stored.map(|key| columns(row, key)).transpose()?))
    })
}

fn store_access(db: &Connection, key: PasteKey, time: Timestamp) -> rusqlite::Result<()> {
    if is_removed(db, key.as_str())? {
        return Ok(());
    }
    db.prepare_cached(
        "INSERT INTO accesses VALUES (?1, ?2) ON CONFLICT DO UPDATE SET accessed_at = max(accessed_at, ?2)",
    )?
    .execute((key.as_str(), time.as_microsecond()))
    .map(drop)
}

fn select_document(db: &Connection, collection: Collection, name: &str) -> rusqlite::Result<Option<String>> {
    db.prepare_cached(&format!("SELECT document FROM documents WHERE shelf = ?1 AND name = ?4 AND {UNEXPIRED}"))?
        .query_row((collection.name(), now_micros(), max_ttl_micros(collection), name), |row| row.get(0))
        .optional()
}

fn store_document(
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
fn max_ttl_micros(collection: Collection) -> i64 {
    if matches!(collection, Collection::System | Collection::Notices) { 2 * 60 * 1_000_000 } else { i64::MAX }
}

fn now_micros() -> i64 {
    Timestamp::now().as_microsecond()
}

fn sql_limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}
