//! The real blobs, with a test's own step before a pack is completed or edited.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::StoreResult;
use spillway_domain::pack::{Hour, PackName};
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::stores::blobs::{Blobs, Object};

use crate::fixture::Fixture;

struct FaultyBlobs<F> {
    real: Arc<dyn Blobs>,
    before_write: F,
}

impl Fixture {
    /// If `step` fails, so does the write.
    pub fn before_each_write<F: Future<Output = StoreResult<()>> + Send + 'static>(
        &mut self,
        step: impl Fn() -> F + Send + Sync + 'static,
    ) {
        let stores = &mut self.pipeline.stores;
        stores.blobs = Arc::new(FaultyBlobs { real: stores.blobs.clone(), before_write: step });
    }
}

#[async_trait]
impl<S: Fn() -> F + Send + Sync, F: Future<Output = StoreResult<()>> + Send> Blobs for FaultyBlobs<S> {
    async fn begin(&self, pack: PackName) -> StoreResult<()> {
        self.real.begin(pack).await
    }

    async fn complete(&self, pack: PackName, contents: Bytes) -> StoreResult<bool> {
        (self.before_write)().await?;
        self.real.complete(pack, contents).await
    }

    async fn read(&self, object: Object, range: Range<u32>) -> StoreResult<Option<Bytes>> {
        self.real.read(object, range).await
    }

    async fn hours(&self) -> StoreResult<Vec<Hour>> {
        self.real.hours().await
    }

    async fn packs(&self, hour: Hour) -> StoreResult<Vec<PackName>> {
        self.real.packs(hour).await
    }

    async fn tags(&self, hour: Hour) -> StoreResult<Vec<(PackName, String)>> {
        self.real.tags(hour).await
    }

    async fn import(&self, object: Object, contents: Bytes) -> StoreResult<()> {
        self.real.import(object, contents).await
    }

    async fn erase(&self, pack: PackName, keys: &HashSet<PasteKey>) -> StoreResult<()> {
        (self.before_write)().await?;
        self.real.erase(pack, keys).await
    }

    async fn clear(&self, object: Object) -> StoreResult<()> {
        self.real.clear(object).await
    }

    fn location(&self, object: Object) -> String {
        self.real.location(object)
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
