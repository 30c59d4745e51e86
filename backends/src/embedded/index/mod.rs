//! The index in one SQLite file.

mod documents;
mod entries;
mod erasures;
mod pastes;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, Params, Row};
use spillway_domain::paste::{Head, PasteKey};
use spillway_domain::stores::index::entries::{Cursor, Entry, Page, Table};
use spillway_domain::stores::index::{Collection, Erasure, Index, ListEntry, Listing, PasteRow, PasteState, Ttl};
use spillway_domain::{StoreResult, UserName, to_json};

use self::documents::{DELETE_DOCUMENT, UNEXPIRED, max_ttl_micros, now_micros, select_document, store_document};
use super::files::{create_private_folder, run_blocking};
use super::sqlite::{Database, DatabaseConfig, GroupedLookup, Statements};
use crate::index_row::{self, PasteColumns};

pub const FILE: &str = "index.db";
const CONFIG: DatabaseConfig = DatabaseConfig {
    schema: include_str!("schema.sql"),
    migrations: &["ALTER TABLE pastes ADD COLUMN long_key TEXT;
         ALTER TABLE pastes ADD COLUMN encrypted INTEGER;
         ALTER TABLE pastes ADD COLUMN files_size INTEGER;
         ALTER TABLE pastes ADD COLUMN revision_of TEXT;
         ALTER TABLE pastes ADD COLUMN revision INTEGER;
         ALTER TABLE erasures ADD COLUMN orphan_created_at INTEGER;
         ALTER TABLE erasures ADD COLUMN first_revision INTEGER;
         CREATE TABLE heads (key TEXT PRIMARY KEY, head TEXT NOT NULL) STRICT;
         CREATE TABLE places (id INTEGER PRIMARY KEY, pack INTEGER NOT NULL, pack_offset INTEGER NOT NULL) STRICT;"],
    secure_delete: true,
    is_background: false,
    // Keys are random, so lookups and inserts touch pages all over the file.
    cache_mib: 16,
};
/// Expired documents deleted in one transaction.
const EXPIRED_STEP: usize = 2000;
/// Places recorded in one transaction, which uploads may have to wait for.
const PLACE_STEP: usize = 512;
/// Accesses recorded in one transaction.
const ACCESS_STEP: usize = 2000;

pub struct SqliteIndex {
    database: Arc<Database>,
    rows: GroupedLookup<PasteKey, pastes::Found>,
}

impl SqliteIndex {
    pub async fn open(folder: &Path) -> StoreResult<Self> {
        run_blocking(folder, create_private_folder).await?;
        let database = Arc::new(Database::open(folder.join(FILE), CONFIG).await?);
        Ok(Self { rows: GroupedLookup::new(database.clone(), pastes::select), database })
    }

    /// A write of a few short rows.
    async fn write<T: Send + 'static>(&self, change: impl Statements<T>) -> StoreResult<T> {
        Ok(self.database.write(0, change).await?)
    }

    async fn execute(&self, sql: &'static str, params: impl Params + Send + 'static) -> StoreResult<()> {
        self.write(move |db| db.prepare_cached(sql)?.execute(params).map(drop)).await
    }

    /// Runs statements on one paste, in one transaction.
    async fn execute_each(&self, steps: &'static [&str], key: PasteKey) -> StoreResult<()> {
        self.write(move |db| steps.iter().try_for_each(|sql| db.prepare_cached(sql)?.execute([key.as_str()]).map(drop)))
            .await
    }

    async fn select<R>(&self, sql: impl Into<String>, params: impl Params + Send + 'static) -> StoreResult<Vec<R>>
    where
        R: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error> + Send + 'static,
    {
        let sql = sql.into();
        self.database
            .read(move |db| db.prepare_cached(&sql)?.query_map(params, |row| R::try_from(row))?.collect())
            .await
    }
}

#[async_trait]
impl Index for SqliteIndex {
    async fn insert(&self, row: &PasteRow) -> StoreResult<()> {
        let (columns, listed) = (PasteColumns::new(row), row.paste.is_listed());
        self.write(move |db| pastes::insert(db, &columns, listed)).await
    }

    async fn record_places(&self, rows: &[PasteRow]) -> StoreResult<()> {
        for step in rows.chunks(PLACE_STEP) {
            let step: Vec<_> = step.iter().map(|row| (PasteColumns::new(row), row.paste.is_listed())).collect();
            self.write(move |db| step.iter().try_for_each(|(paste, listed)| pastes::store_place(db, paste, *listed)))
                .await?;
        }
        Ok(())
    }

    async fn created_at(&self, key: PasteKey) -> StoreResult<Option<Timestamp>> {
        let mut found = self.select("SELECT created_at FROM pastes WHERE key = ?", [key.to_string()]).await?;
        found.pop().map(|(micros,)| index_row::parse_time(micros)).transpose()
    }

    async fn find(&self, key: PasteKey) -> StoreResult<PasteState> {
        let pastes::Found { is_removed, columns, head } = self.rows.get(key).await?;
        Ok(match columns {
            _ if is_removed => PasteState::Removed,
            Some(columns) => PasteState::Stored(columns.parse(head)?),
            None => PasteState::Unknown,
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

    async fn head(&self, key: PasteKey) -> StoreResult<Option<Head>> {
        index_row::parse_head(self.rows.get(key).await?.head)
    }

    async fn swap_head(&self, key: PasteKey, old: Option<&Head>, new: &Head) -> StoreResult<bool> {
        let (old, new) = (old.map(to_json), to_json(new));
        self.write(move |db| pastes::swap_head(db, key, old.as_deref(), &new)).await
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        const STEPS: &[&str] = &[
            "INSERT OR IGNORE INTO removals VALUES (?, NULL)",
            pastes::DELETE_ROW[0],
            pastes::DELETE_ROW[1],
            pastes::DELETE_ROW[2],
            "DELETE FROM accesses WHERE key = ?",
        ];
        self.execute_each(STEPS, key).await
    }

    async fn erase_first_revision(&self, key: PasteKey) -> StoreResult<()> {
        const STEPS: &[&str] =
            &["DELETE FROM titles WHERE key = ?", "UPDATE pastes SET checksum = zeroblob(32) WHERE key = ?"];
        self.execute_each(STEPS, key).await
    }

    async fn record_accesses(&self, accesses: &[(PasteKey, Timestamp)]) -> StoreResult<()> {
        // In the order of the table, so that each step changes few pages.
        let mut accesses = accesses.to_vec();
        accesses.sort_unstable_by_key(|&(key, _)| key);
        for step in accesses.chunks(ACCESS_STEP) {
            let step = step.to_vec();
            self.write(move |db| step.into_iter().try_for_each(|(key, time)| pastes::store_access(db, key, time)))
                .await?;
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

    async fn queue_erasure(&self, erasure: Erasure) -> StoreResult<()> {
        self.write(move |db| erasures::queue(db, erasure)).await
    }

    async fn due_erasures(&self, until: Timestamp, after: Option<Erasure>, limit: usize) -> StoreResult<Vec<Erasure>> {
        let sql = "SELECT * FROM erasures WHERE (due, key) > (?, ?) AND due <= ? ORDER BY due, key LIMIT ?";
        let (due, key) = index_row::erasure_cursor(after);
        self.select(sql, (due, key, until.as_microsecond(), sql_limit(limit))).await.map(index_row::parse_erasures)
    }

    async fn finish_erasure(&self, erasure: Erasure) -> StoreResult<()> {
        self.write(move |db| erasures::finish(db, erasure)).await
    }

    async fn get(&self, collection: Collection, name: &str) -> StoreResult<Option<String>> {
        let name = name.to_owned();
        self.database.read(move |db| select_document(db, collection, &name)).await
    }

    async fn all(&self, collection: Collection) -> StoreResult<Vec<(String, String)>> {
        let found = self.database.read(move |db| {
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
        let swapped = self.database.write(new.len(), move |db| {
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
        Ok(self.database.write(new.len(), move |db| store_document(db, collection, &name, &new, ttl)).await?)
    }

    async fn erase_user(&self, name: &UserName) -> StoreResult<()> {
        self.execute(DELETE_DOCUMENT, (Collection::Users.name(), name.folded().to_string())).await
    }

    async fn export(&self, table: Table, after: Option<Cursor>) -> StoreResult<Page> {
        self.database.read(move |db| entries::export(db, table, after)).await?
    }

    async fn import(&self, entries: &[Entry]) -> StoreResult<()> {
        let entries = entries.to_vec();
        self.write(move |db| entries.iter().try_for_each(|entry| entries::import(db, entry))).await
    }

    async fn discard(&self, entries: &[Entry]) -> StoreResult<()> {
        let entries = entries.to_vec();
        self.write(move |db| entries.iter().try_for_each(|entry| entries::discard(db, entry))).await
    }

    async fn scrub(&self) -> StoreResult<()> {
        self.reclaim().await?;
        self.database.rebuild().await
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
        self.database.reclaim().await
    }
}

fn sql_limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}
