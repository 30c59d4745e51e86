//! How the lake fails, sorted by what the caller should do.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use deltalake::DeltaTableError;
use spillway_domain::{Invalid, StoreError};

use crate::TableName;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LakeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A query, a name or a file is at fault, and the text says how.
    #[error("{0}")]
    Invalid(String),
    /// Drop the batch, and start again from the table's offsets.
    #[error("the batch is stale: it is too old, or its table has moved on or been rewritten")]
    Fenced,
}

pub type LakeResult<T> = Result<T, LakeError>;

impl LakeError {
    pub(crate) fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::Store(StoreError::unavailable("the lake", cause))
    }

    /// Names the table whose upkeep failed.
    pub(crate) fn in_upkeep_of(self, table: &TableName) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("the upkeep of `{table}` failed: {cause}")),
            Self::Store(StoreError::Unavailable { store, cause }) => {
                StoreError::unavailable(store, format!("`{table}`: {cause}")).into()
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
        Self::unavailable(error)
    }
}

impl From<object_store::Error> for LakeError {
    fn from(error: object_store::Error) -> Self {
        Self::unavailable(error)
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
                cause.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::unavailable(cause))
            }
            DataFusionError::ObjectStore(_) | DataFusionError::IoError(_) | DataFusionError::ParquetError(_) => {
                Self::unavailable(error.strip_backtrace())
            }
            root => Self::Invalid(root.strip_backtrace()),
        }
    }
}
