//! How the lake fails, sorted by what the caller should do.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use deltalake::DeltaTableError;
use spillway_domain::{Cause, Invalid, StoreError};

use crate::TableName;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LakeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A query, a name or a file is at fault, and the text says how.
    #[error("{0}")]
    Invalid(String),
    /// One table, or the lake's stamp, needs repair. The rest works.
    #[error("{0}")]
    Damaged(String),
    /// Drop the batch, and start again from the table's offsets.
    #[error("the batch is stale: it is too old, or its table has moved on or been rewritten")]
    Fenced,
}

pub type LakeResult<T> = Result<T, LakeError>;

impl LakeError {
    pub(crate) fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::Store(StoreError::unavailable("the lake", cause.to_string()))
    }

    /// Tells a store that says no from one that is down. By its words, since object_store gives the error of a listing no
    /// kind, and deltalake flattens some into text.
    pub(crate) fn of_store(cause: impl std::fmt::Display) -> Self {
        let cause = cause.to_string();
        if ["status code: 401", "status code: 403", "NoSuchBucket"].iter().any(|words| cause.contains(words)) {
            return StoreError::refused(format!("the lake's bucket refused a request: {cause}")).into();
        }
        Self::unavailable(cause)
    }

    /// Whether it may pass by itself.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Store(StoreError::Unavailable { .. }) | Self::Fenced)
    }

    /// Names the table whose upkeep failed.
    pub(crate) fn in_upkeep_of(self, table: &TableName) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("the upkeep of `{table}` failed: {cause}")),
            Self::Store(StoreError::Unavailable { store, source }) => {
                StoreError::unavailable(store, Cause::within(format!("`{table}`"), source)).into()
            }
            other => other,
        }
    }
}

impl From<Invalid> for LakeError {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.0)
    }
}

impl From<DeltaTableError> for LakeError {
    fn from(error: DeltaTableError) -> Self {
        Self::of_store(error)
    }
}

impl From<object_store::Error> for LakeError {
    fn from(error: object_store::Error) -> Self {
        Self::of_store(error)
    }
}

impl From<ArrowError> for LakeError {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for LakeError {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => {
                cause.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::of_store(cause))
            }
            DataFusionError::ObjectStore(_) | DataFusionError::IoError(_) | DataFusionError::ParquetError(_) => {
                Self::of_store(error.strip_backtrace())
            }
            root => Self::Invalid(root.strip_backtrace()),
        }
    }
}
