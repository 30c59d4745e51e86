//! One Parquet file of a table or a snapshot, read with the columns that its folders' names hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use spillway_domain::Cause;

use super::{Mask, TableKind};
use crate::delta::{Batches, DATE};
use crate::storage::StoredFile;
use crate::{LakeError, LakeResult};

pub(crate) struct ParquetFile {
    path: Path,
    reader: ParquetRecordBatchStreamBuilder<StoredFile>,
}

impl ParquetFile {
    /// `None` if the file is not there.
    pub async fn open(store: Arc<dyn ObjectStore>, path: Path) -> LakeResult<Option<Self>> {
        let file = match StoredFile::open(store, path.clone()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?,
        };
        let reader = ParquetRecordBatchStreamBuilder::new(file).await;
        Ok(Some(Self { reader: reader.map_err(|error| LakeError::unavailable(Cause::within(&path, error)))?, path }))
    }

    pub fn schema(&self) -> SchemaRef {
        self.reader.schema().clone()
    }

    /// Whether the mask would change the file. This reads a few columns only.
    pub async fn names_anyone(self, mask: &Mask, kind: &TableKind) -> LakeResult<bool> {
        let fields = self.schema().fields().clone();
        if !fields.iter().any(|field| mask.looks_for_names_in(field.name(), kind)) {
            return Ok(false);
        }
        let wanted = (0..fields.len()).filter(|&place| mask.reads(fields[place].name(), kind));
        let columns = ProjectionMask::roots(self.reader.parquet_schema(), wanted);
        let mut batches = self.read(columns)?;
        while let Some(rows) = batches.try_next().await? {
            if mask.apply(&rows, kind)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn masked<'a>(self, mask: &'a Mask, kind: &'a TableKind) -> LakeResult<Batches<'a>> {
        let apply = |rows: LakeResult<RecordBatch>| rows.and_then(|rows| Ok(mask.apply(&rows, kind)?.unwrap_or(rows)));
        Ok(self.read(ProjectionMask::all())?.map(apply).boxed())
    }

    fn read(self, columns: ProjectionMask) -> LakeResult<Batches<'static>> {
        let batches = self.reader.with_projection(columns).build()?;
        Ok(batches.map(move |rows| Ok(with_partition(&rows?, &self.path)?)).boxed())
    }
}

fn with_partition(rows: &RecordBatch, path: &Path) -> Result<RecordBatch, ArrowError> {
    let (mut fields, mut columns) = (rows.schema().fields().to_vec(), rows.columns().to_vec());
    for (name, value) in path.as_ref().split('/').filter_map(|folder| folder.split_once('=')) {
        let texts: ArrayRef = Arc::new(StringArray::new_repeated(value, rows.num_rows()));
        let values = if name == DATE { cast(&texts, &DataType::Date32)? } else { texts };
        fields.push(Arc::new(Field::new(name, values.data_type().clone(), true)));
        columns.push(values);
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}
