//! Sorts the engine's errors by what an analyst should do, and words them for one.

use arrow::error::ArrowError;
use datafusion::common::SchemaError as SchemaFault;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use deltalake::DeltaTableError;
use parquet::errors::ParquetError as ParquetFault;
use spillway_domain::StoreError;
use spillway_domain::lakeside::analyst::QueryError;

use crate::LakeError;

/// Some errors quote the whole query, or a value of any size.
const MAX_CAUSE_CHARS: usize = 1500;

pub(super) const NOT_PARQUET: &str = "a file of the lake is not valid Parquet: `spillway check` finds it";

pub(super) fn of_lake(error: LakeError) -> QueryError {
    match error {
        LakeError::Invalid(cause) => invalid(&cause),
        LakeError::Damaged(cause) => QueryError::Damaged(cause),
        LakeError::Store(StoreError::Refused(cause)) => QueryError::Refused(cause),
        outage => QueryError::Unavailable(outage.to_string()),
    }
}

pub(super) fn of_query(error: DataFusionError) -> QueryError {
    use DataFusionError::*;
    match error.find_root() {
        SQL(cause, _) => match cause.as_ref() {
            ParserError::RecursionLimitExceeded => QueryError::OverLimit("the query is nested too deeply".into()),
            ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
                invalid(&format!("cannot parse the query: {cause}"))
            }
        },
        root if root.message().contains("datafusion.runtime.max_temp_directory_size") => {
            QueryError::OverLimit("the query needs more disk than `sql.spill_bytes` allows".into())
        }
        ResourcesExhausted(_) => out_of_memory(),
        root if let Some(cause) = of_scan_filter(&root.message()) => invalid(&cause),
        External(cause) if let Some(refusal) = cause.downcast_ref::<QueryError>() => refusal.clone(),
        External(cause) if let Some(error) = cause.downcast_ref::<LakeError>() => of_lake(error.clone()),
        External(cause) if cause.is::<DeltaTableError>() || cause.is::<object_store::Error>() => unavailable(cause),
        ParquetError(cause) if !matches!(&**cause, ParquetFault::External(it) if it.is::<object_store::Error>()) => {
            QueryError::Damaged(NOT_PARQUET.into())
        }
        ArrowError(cause, _) if matches!(**cause, self::ArrowError::ParquetError(_)) => {
            QueryError::Damaged(NOT_PARQUET.into())
        }
        root @ (ObjectStore(_) | IoError(_) | ParquetError(_)) => unavailable(root.message()),
        root @ SchemaError(cause, _) if matches!(**cause, SchemaFault::AmbiguousReference { .. }) => invalid(&format!(
            "{}: put its table's name before a column, or select it under another name",
            root.message()
        )),
        NotImplemented(what) => invalid(&format!("not supported: {what}")),
        root => invalid(&root.message()),
    }
}

/// A filter that runs inside a scan fails as if the file could not be read, with its own error in quotes.
fn of_scan_filter(message: &str) -> Option<String> {
    let (_, cause) = message.split_once("Error evaluating filter predicate: ")?;
    let quoted =
        cause.find('"').and_then(|start| serde_json::Deserializer::from_str(&cause[start..]).into_iter().next()?.ok());
    Some(quoted.unwrap_or_else(|| cause.into()))
}

pub(super) fn of_results(error: ArrowError) -> QueryError {
    invalid(&format!("cannot write the results: {error}"))
}

pub(super) fn out_of_memory() -> QueryError {
    QueryError::OverLimit("the query needs more memory than `sql.memory` allows".into())
}

fn unavailable(cause: impl std::fmt::Display) -> QueryError {
    of_lake(LakeError::of_store(cause))
}

fn invalid(cause: &str) -> QueryError {
    QueryError::Invalid(cause.chars().take(MAX_CAUSE_CHARS).collect())
}
