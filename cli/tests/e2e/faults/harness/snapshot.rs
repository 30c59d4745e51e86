//! Reads a snapshot's Parquet files as an outside tool would.

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::support::{Deployment, bucket};

/// Each value of one column that is not null.
pub async fn values(deployment: &Deployment, snapshot: &str, table: &str, column: &str) -> Vec<String> {
    let settings = deployment.settings();
    let lake: Box<dyn ObjectStore> = match deployment.is_cluster() {
        true => Box::new(bucket(&settings.s3, &settings.s3.lake_bucket)),
        false => Box::new(LocalFileSystem::new_with_prefix(settings.data_dir.join("lake")).unwrap()),
    };
    let files: Vec<_> = lake.list(Some(&format!("snapshots/{snapshot}/{table}").into())).try_collect().await.unwrap();
    let mut values = Vec::new();
    for file in files {
        let bytes = lake.get(&file.location).await.unwrap().bytes().await.unwrap();
        for rows in ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap().build().unwrap() {
            let texts = cast(&rows.unwrap()[column], &DataType::Utf8).unwrap();
            values.extend(texts.as_string::<i32>().iter().flatten().map(str::to_owned));
        }
    }
    values
}
