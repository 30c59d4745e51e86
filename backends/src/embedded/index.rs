//! The index in one SQLite file.

use std::path::Path;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use spillway_domain::paste::PasteKey;
use spillway_domain::stores::index::{Collection, Erasure, Index, ListEntry, Listing, PasteRow, PasteState, Ttl};
use spillway_domain::{StoreResult, UserName};

use super::files::{create_private_folder, in_folder};
use super::sqlite::{Database, Layout, LeftOut, PADDING_BYTES};
use crate::row::{self, ErasureColumns, ListedColumns, PasteColumns};

pub const FILE: &str = "index.db";
/// Of every paste that may have an object. One that is removed and not yet erased comes twice.
pub const EVERY_KEY: &str = "SELECT key FROM pastes UNION ALL SELECT key FROM removals";
/// A backup leaves these out: with a day's salt, its visitors can be turned back into addresses.
pub const SALTS: LeftOut = LeftOut { table: "documents", rows: "shelf = 'salts'" };
pub const LAYOUT: Layout = Layout {
    schema: include_str!("index.sql"),
    migrations: &["ALTER TABLE pastes ADD COLUMN long_key TEXT"],
    wipes: true,
    is_background: false,
};
/// Outlived documents deleted in one transaction.
const LAPSED_STEP: usize = 2000;
/// Accesses recorded in one transaction.
const ACCESS_STEP: usize = 2000;

/// Whether a document has not lapsed. `?2` is the time, and `?3` is [`longest_keep_micros`].
const STANDS: &str = "ifnull(lapses_at - ?2 BETWEEN 1 AND ?3, TRUE)";

pub struct SqliteIndex(Database);

impl SqliteIndex {
    pub async fn open(folder: &Path) -> StoreResult<Self> {
        in_folder(folder, create_private_folder).await?;
        Database::open(folder.join(FILE), LAYOUT).await.map(Self)
    }

    /// A write of a few short rows.
    async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        Ok(self.0.write(0, change).await?)
    }
}

#[async_trait]
impl Index for SqliteIndex {
    async fn insert(&self, row: &PasteRow) -> StoreResult<()> {
        let (columns, listed) = (PasteColumns::new(row), row.paste.is_listed());
        self.write(move |db| insert_paste(db, &columns, listed)).await
    }

    async fn find(&self, key: PasteKey) -> StoreResult<PasteState> {
        let found = self.0.look_up(move |db| select_standing(db, key));
        Ok(match found.await? {
            (true, _) => PasteState::Removed,
            (false, Some(columns)) => PasteState::Stored(columns.parse()?),
            (false, None) => PasteState::Unknown,
        })
    }

    async fn keys(&self, after: Option<PasteKey>, limit: usize) -> StoreResult<Vec<PasteKey>> {
        let found = self.0.read(move |db| {
            let page = (after.as_ref().map_or("", PasteKey::as_str), sql_limit(limit));
            let mut select = db.prepare_cached("SELECT key FROM pastes WHERE key > ? ORDER BY key LIMIT ?")?;
            select.query_map(page, |row| row.get(0))?.collect::<Result<Vec<String>, _>>()
        });
        found.await?.iter().map(|key| row::parse_key(key)).collect()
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
        let found = self.0.read(move |db| {
            let mut select = db.prepare_cached("SELECT accessed_at FROM accesses WHERE key = ?")?;
            select.query_row([key.as_str()], |row| row.get(0)).optional()
        });
        found.await?.map(row::parse_time).transpose()
    }

    async fn list(&self, listing: &Listing, after: Option<ListEntry>, limit: usize) -> StoreResult<Vec<ListEntry>> {
        let (listing, (time, key), limit) = (listing.clone(), row::list_cursor(after), sql_limit(limit));
        let found = self.0.read(move |db| {
            const PAGE: &str = "(created_at, key) < (?, ?) ORDER BY created_at DESC, key DESC LIMIT ?";
            let select = |filter| db.prepare_cached(&format!("SELECT created_at, key FROM pastes {filter} AND {PAGE}"));
            let columns = |row: &Row| ListedColumns::try_from(row);
            match listing {
                Listing::Public => select("WHERE listed")?.query_map((time, key, limit), columns)?.collect(),
                Listing::OwnedBy(owner) => {
                    select("WHERE owner = ?")?.query_map((owner.as_str(), time, key, limit), columns)?.collect()
                }
            }
        });
        let found: Vec<_> = found.await?;
        found.into_iter().map(row::parse_listed).collect()
    }

    async fn queue_erasure(&self, Erasure { due, key, position }: Erasure) -> StoreResult<()> {
        self.write(move |db| {
            let entry = (due.as_microsecond(), key.as_str(), position.partition, position.offset);
            db.prepare_cached("INSERT OR REPLACE INTO erasures VALUES (?, ?, ?, ?)")?.execute(entry).map(drop)
        })
        .await
    }

    async fn due_erasures(&self, until: Timestamp, after: Option<Erasure>, limit: usize) -> StoreResult<Vec<Erasure>> {
        let (due, key) = row::erasure_cursor(after);
        let found = self.0.read(move |db| {
            db.prepare_cached(
                "SELECT * FROM erasures WHERE (due, key) > (?, ?) AND due <= ? ORDER BY due, key LIMIT ?",
            )?
            .query_map((due, key, until.as_microsecond(), sql_limit(limit)), |row| ErasureColumns::try_from(row))?
            .collect()
        });
        let found: Vec<_> = found.await?;
        Ok(row::parse_erasures(found))
    }

    async fn finish_erasure(&self, Erasure { due, key, .. }: Erasure) -> StoreResult<()> {
        self.write(move |db| {
            let entry = (due.as_microsecond(), key.as_str());
            db.prepare_cached("DELETE FROM erasures WHERE due = ? AND key = ?")?.execute(entry).map(drop)
        })
        .await
    }

    async fn get(&self, collection: Collection, name: &str) -> StoreResult<Option<String>> {
        let name = name.to_owned();
        self.0.read(move |db| select_document(db, collection, &name)).await
    }

    async fn all(&self, collection: Collection) -> StoreResult<Vec<(String, String)>> {
        let found = self.0.read(move |db| {
            db.prepare_cached(&format!("SELECT name, document FROM documents WHERE shelf = ?1 AND {STANDS}"))?
                .query_map((collection.name(), now_micros(), longest_keep_micros(collection)), |row| row.try_into())?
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
                db.prepare_cached("DELETE FROM documents WHERE shelf = ? AND name = ?")?
                    .execute((collection.name(), &name))?;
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
        let name = name.folded();
        self.write(move |db| {
            let document = (Collection::Users.name(), name.as_str());
            db.prepare_cached("DELETE FROM documents WHERE shelf = ? AND name = ?")?.execute(document).map(drop)
        })
        .await
    }

    async fn scrub(&self) -> StoreResult<()> {
        self.reclaim().await?;
        self.0.rebuild().await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        let now = now_micros();
        let delete_lapsed = move |db: &Connection| {
            db.prepare_cached(
                "DELETE FROM documents WHERE rowid IN (SELECT rowid FROM documents WHERE lapses_at <= ? LIMIT ?)",
            )?
            .execute((now, sql_limit(LAPSED_STEP)))
        };
        while self.write(delete_lapsed).await? == LAPSED_STEP {}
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
fn select_standing(db: &Connection, key: PasteKey) -> rusqlite::Result<(bool, Option<PasteColumns>)> {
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
    db.prepare_cached(&format!("SELECT document FROM documents WHERE shelf = ?1 AND name = ?4 AND {STANDS}"))?
        .query_row((collection.name(), now_micros(), longest_keep_micros(collection), name), |row| row.get(0))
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

/// Leases and notices are kept for seconds. One that lapses much later was written while the clock was ahead, and would
/// otherwise stand until the clock got there again.
fn longest_keep_micros(collection: Collection) -> i64 {
    if matches!(collection, Collection::System | Collection::Notices) { 2 * 60 * 1_000_000 } else { i64::MAX }
}

fn now_micros() -> i64 {
    Timestamp::now().as_microsecond()
}

fn sql_limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}
