//! How the lake fails, sorted by what the caller should do.

use std::fmt::Display;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use deltalake::DeltaTableError;
use parquet::errors::ParquetError;
use spillway_domain::{Cause, Invalid, StoreError};

use crate::source_field::Field;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LakeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A query, a name or a file is at fault, and the text says how.
    #[error("{0}")]
    Invalid(#[source] Cause),
    /// One table, or the lake's stamp, needs repair. The rest works.
    #[error("{0}")]
    Damaged(#[source] Cause),
    /// Drop the batch, and start again from the table's offsets.
    #[error("the batch is stale: it is too old, or its table has moved on or been rewritten")]
    Fenced,
    /// Give the flow's source a column for each, and plan its query again.
    #[error("the topic's records have gained fields: try again")]
    NewFields(Vec<Field>),
}

pub type LakeResult<T> = Result<T, LakeError>;

impl LakeError {
    pub fn invalid(cause: impl Into<Cause>) -> Self {
        Self::Invalid(cause.into())
    }

    pub fn damaged(cause: impl Into<Cause>) -> Self {
        Self::Damaged(cause.into())
    }

    pub(crate) fn unavailable(cause: impl Into<Cause>) -> Self {
        Self::Store(StoreError::unavailable("the lake", cause))
    }

    /// Tells a store that refuses a request from one that is down. Matches on the error's text, since object_store
    /// gives listing errors no kind, and deltalake flattens some errors into text.
    pub(crate) fn of_store(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        if ["status code: 401", "status code: 403", "NoSuchBucket"].iter().any(|it| cause.to_string().contains(it)) {
            return StoreError::refused(Cause::within("the lake's bucket refused a request", cause)).into();
        }
        Self::unavailable(cause)
    }

    /// Whether a retry may succeed with no operator's help.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Store(StoreError::Unavailable { .. }) | Self::Fenced)
    }

    /// Names the table whose upkeep failed.
    pub(crate) fn in_upkeep_of(self, table: impl Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(Cause::within(format!("the upkeep of `{table}` failed"), cause)),
            Self::Store(StoreError::Unavailable { store, source }) => {
                StoreError::unavailable(store, Cause::within(format!("`{table}`"), source)).into()
            }
            other => other,
        }
    }
}

macro_rules! converts {
    ($($error:ty => $convert:expr,)*) => {$(
        impl From<$error> for LakeError {
            fn from(error: $error) -> Self {
                $convert(error).into()
            }
        }
    )*};
}

converts! {
    Invalid => Self::invalid,
    DeltaTableError => Self::of_store,
    object_store::Error => Self::of_store,
    ParquetError => DataFusionError::from,
    ArrowError => DataFusionError::from,
}

impl From<DataFusionError> for LakeError {
    fn from(error: DataFusionError) -> Self {
        let (variant, message): (fn(Cause) -> Self, _) = match root_of(&error) {
            DataFusionError::External(cause) if let Some(ours) = cause.downcast_ref::<Self>() => return ours.clone(),
            DataFusionError::External(cause) => (Self::of_store, cause.to_string()),
            DataFusionError::ObjectStore(_) | DataFusionError::IoError(_) | DataFusionError::ParquetError(_) => {
                (Self::of_store, error.strip_backtrace())
            }
            root => (Self::Invalid, root.strip_backtrace()),
        };
        variant(Cause::from(error).reworded(|_| message))
    }
}

/// Like `find_root`, but stops at a [`LakeError`], which is already classified and may wrap a DataFusion error.
pub(crate) fn root_of(error: &DataFusionError) -> &DataFusionError {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    let is_ours = |it: &&DataFusionError| matches!(it, DataFusionError::External(cause) if cause.is::<LakeError>());
    chain.filter_map(|it| it.downcast_ref()).find(is_ours).unwrap_or_else(|| error.find_root())
}

#[cfg(test)]
mod tests {
    use std::error::Error;

    use super::*;

    #[test]
    fn a_lake_error_that_passes_through_datafusion_comes_back_as_it_was() {
        let ours = LakeError::damaged(DataFusionError::Plan("no such column".into()));
        assert_eq!(LakeError::from(DataFusionError::External(ours.clone().into()).context("in a scan")), ours);
    }

    #[test]
    fn an_error_keeps_the_error_behind_its_words() {
        let invalid = LakeError::from(DataFusionError::Plan("no such column".into())).in_upkeep_of("t");
        assert_eq!(invalid.to_string(), "the upkeep of `t` failed: Error during planning: no such column");
        assert!(invalid.source().unwrap().is::<DataFusionError>());
        let outage = LakeError::from(object_store::Error::Generic { store: "S3", source: "timed out".into() });
        assert!(outage.is_outage() && outage.source().unwrap().is::<object_store::Error>());
    }

    #[test]
    fn a_bucket_that_says_no_is_no_outage() {
        assert!(!LakeError::of_store("status code: 403 Forbidden").is_outage());
    }
}
