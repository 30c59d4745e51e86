//! The index in Cassandra.

mod connector;
mod documents;
mod entries;
mod erasures;
mod hour_buckets;
mod pastes;
mod schema;
mod session;
mod topology;

use async_trait::async_trait;
use jiff::Timestamp;
use spillway_domain::paste::{Head, PasteKey};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::entries::{Cursor, Entry, Page, Table};
use spillway_domain::stores::index::{Collection, Erasure, Index, ListEntry, Listing, PasteRow, PasteState, Ttl};
use spillway_domain::{StoreError, StoreResult, UserName};

use self::connector::Connector;
use self::documents::DocumentChange;
use self::session::Cql;
use super::error::missing;

pub struct CassandraIndex(Cql);

impl CassandraIndex {
    pub async fn create(settings: &Settings) -> StoreResult<Self> {
        let connector = Connector::new(settings)?;
        let session = connector.connect().await?;
        if schema::stamped_format(&session, &connector).await? != Some(schema::FORMAT) {
            schema::create_or_migrate(&session, &connector, settings.cassandra.replication).await?;
        }
        schema::check_placement(&session, &connector).await?;
        Cql::new(connector, session).await.map(Self)
    }

    pub async fn open(settings: &Settings) -> StoreResult<Self> {
        let connector = Connector::new(settings)?;
        let session = connector.connect().await?;
        let keyspace = format!("the Cassandra keyspace {}", connector.keyspace);
        match schema::stamped_format(&session, &connector).await? {
            Some(schema::FORMAT) => Cql::new(connector, session).await.map(Self),
            Some(_) => Err(StoreError::refused(format!("{keyspace} is an earlier release's: run `spillway init`"))),
            None => Err(missing(keyspace)),
        }
    }
}

#[async_trait]
impl Index for CassandraIndex {
    async fn insert(&self, row: &PasteRow) -> StoreResult<()> {
        self.0.bounded(pastes::insert(&self.0, row)).await
    }

    async fn record_places(&self, rows: &[PasteRow]) -> StoreResult<()> {
        pastes::record_places(&self.0, rows).await
    }

    async fn created_at(&self, key: PasteKey) -> StoreResult<Option<Timestamp>> {
        pastes::created_at(&self.0, key).await
    }

    async fn find(&self, key: PasteKey) -> StoreResult<PasteState> {
        pastes::find(&self.0, key).await
    }

    async fn keys(&self, after: Option<PasteKey>, limit: usize) -> StoreResult<Vec<PasteKey>> {
        pastes::keys(&self.0, after, limit).await
    }

    async fn remove(&self, key: PasteKey, nonce: i64) -> StoreResult<bool> {
        self.0.bounded(pastes::remove(&self.0, key, nonce)).await
    }

    async fn head(&self, key: PasteKey) -> StoreResult<Option<Head>> {
        pastes::head(&self.0, key).await
    }

    async fn swap_head(&self, key: PasteKey, old: Option<&Head>, new: &Head) -> StoreResult<bool> {
        self.0.bounded(pastes::swap_head(&self.0, key, old, new)).await
    }

    async fn erase_first_revision(&self, key: PasteKey) -> StoreResult<()> {
        pastes::erase_first_revision(&self.0, key).await
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        self.0.bounded(pastes::erase(&self.0, key)).await
    }

    async fn record_accesses(&self, accesses: &[(PasteKey, Timestamp)]) -> StoreResult<()> {
        pastes::record_accesses(&self.0, accesses).await
    }

    async fn last_access(&self, key: PasteKey) -> StoreResult<Option<Timestamp>> {
        pastes::last_access(&self.0, key).await
    }

    async fn list(&self, listing: &Listing, after: Option<ListEntry>, limit: usize) -> StoreResult<Vec<ListEntry>> {
        self.0.bounded(pastes::list(&self.0, listing, after, limit)).await
    }

    async fn queue_erasure(&self, erasure: Erasure) -> StoreResult<()> {
        self.0.bounded(erasures::queue(&self.0, erasure)).await
    }

    async fn due_erasures(&self, until: Timestamp, after: Option<Erasure>, limit: usize) -> StoreResult<Vec<Erasure>> {
        self.0.bounded(erasures::due(&self.0, until, after, limit)).await
    }

    async fn finish_erasure(&self, erasure: Erasure) -> StoreResult<()> {
        erasures::finish(&self.0, erasure).await
    }

    async fn get(&self, collection: Collection, name: &str) -> StoreResult<Option<String>> {
        documents::get(&self.0, collection, name).await
    }

    async fn all(&self, collection: Collection) -> StoreResult<Vec<(String, String)>> {
        self.0.bounded(documents::all(&self.0, collection)).await
    }

    async fn swap(
        &self,
        collection: Collection,
        name: &str,
        old: Option<&str>,
        new: &str,
        ttl: Ttl,
    ) -> StoreResult<bool> {
        self.0.bounded(documents::swap(&self.0, collection, name, old, DocumentChange::Store(new, ttl))).await
    }

    async fn delete(&self, collection: Collection, name: &str, old: &str) -> StoreResult<bool> {
        self.0.bounded(documents::swap(&self.0, collection, name, Some(old), DocumentChange::Delete)).await
    }

    async fn put(&self, collection: Collection, name: &str, new: &str, ttl: Ttl) -> StoreResult<()> {
        documents::put(&self.0, collection, name, new, ttl).await
    }

    async fn erase_user(&self, name: &UserName) -> StoreResult<()> {
        pastes::erase_list(&self.0, name, pastes::END_OF_TIME).await?;
        self.0.bounded(documents::erase(&self.0, Collection::Users, name.folded().as_str())).await
    }

    async fn export(&self, table: Table, after: Option<Cursor>) -> StoreResult<Page> {
        entries::export(&self.0, table, after).await
    }

    async fn import(&self, entries: &[Entry]) -> StoreResult<()> {
        entries::import(&self.0, entries).await
    }

    async fn discard(&self, entries: &[Entry]) -> StoreResult<()> {
        entries::discard(&self.0, entries).await
    }

    async fn scrub(&self) -> StoreResult<()> {
        Ok(())
    }

    /// Cassandra frees space as it compacts.
    async fn reclaim(&self) -> StoreResult<()> {
        Ok(())
    }
}
