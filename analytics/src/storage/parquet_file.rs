//! A Parquet file in the store, of which a reader fetches only the parts that it needs.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

pub struct StoredFile {
    store: Arc<dyn ObjectStore>,
    path: Path,
    size: u64,
}

impl StoredFile {
    pub async fn open(store: Arc<dyn ObjectStore>, path: Path) -> object_store::Result<Self> {
        Ok(Self { size: store.head(&path).await?.size, store, path })
    }
}

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        Box::pin(async {
            self.store.get_range(&self.path, range).await.map_err(|it| ParquetError::External(it.into()))
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        let size = self.size;
        Box::pin(async move { ParquetMetaDataReader::new().load_and_finish(self, size).await.map(Arc::new) })
    }
}
