//! The real blobs, with a test's own step before each write.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::StoreResult;
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::stores::blobs::{Blobs, Put};

use crate::fixture::Fixture;

struct FaultyBlobs<F> {
    real: Arc<dyn Blobs>,
    before_write: F,
}

impl Fixture {
    /// `step` is given the body, which is empty for an erasure. If it fails, so does the write.
    pub fn before_each_write<F: Future<Output = StoreResult<()>> + Send + 'static>(
        &mut self,
        step: impl Fn(Bytes) -> F + Send + Sync + 'static,
    ) {
        let stores = &mut self.pipeline.stores;
        stores.blobs = Arc::new(FaultyBlobs { real: stores.blobs.clone(), before_write: step });
    }
}

#[async_trait]
impl<S: Fn(Bytes) -> F + Send + Sync, F: Future<Output = StoreResult<()>> + Send> Blobs for FaultyBlobs<S> {
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<Put> {
        (self.before_write)(body.clone()).await?;
        self.real.put_if_absent(key, body).await
    }

    async fn replace(&self, key: PasteKey, body: Bytes) -> StoreResult<()> {
        (self.before_write)(body.clone()).await?;
        self.real.replace(key, body).await
    }

    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>> {
        self.real.get(key).await
    }

    fn location(&self, key: PasteKey) -> String {
        self.real.location(key)
    }

    async fn is_erased(&self, key: PasteKey) -> StoreResult<bool> {
        self.real.is_erased(key).await
    }

    async fn erase(&self, key: PasteKey) -> StoreResult<()> {
        (self.before_write)(Bytes::new()).await?;
        self.real.erase(key).await
    }

    async fn serial_mark(&self) -> StoreResult<PasteId> {
        self.real.serial_mark().await
    }

    async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.real.set_serial_mark(serial).await
    }

    async fn reclaim(&self) -> StoreResult<()> {
        self.real.reclaim().await
    }
}
