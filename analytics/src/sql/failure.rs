//! Sorts the engine's errors by what an analyst should do, and words them for one.

use arrow::error::ArrowError;
use datafusion::common::SchemaError as SchemaFault;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use deltalake::DeltaTableError;
use parquet::errors::ParquetError as ParquetFault;
use spillway_domain::StoreError;
use spillway_domain::services::sql::QueryError;

use crate::LakeError;
use crate::error::root_of;

/// Some errors quote the whole query, or a value of any size.
const MAX_CAUSE_CHARS: usize = 1500;

pub(super) const NOT_PARQUET: &str = "a file of the lake is not valid Parquet: `spillway check` finds it";

pub(super) fn of_lake(error: LakeError) -> QueryError {
    match error {
        LakeError::Invalid(cause) => invalid(&cause.to_string()),
        LakeError::Damaged(cause) => QueryError::Damaged(cause.to_string()),
        LakeError::Store(StoreError::Refused(cause)) => QueryError::Refused(cause.to_string()),
        outage => QueryError::Unavailable(outage.to_string()),
    }
}

pub(super) fn of_query(error: DataFusionError) -> QueryError {
    use DataFusionError::*;
    match root_of(&error) {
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
        ParquetError(cause) if !is_of_the_store(cause) => QueryError::Damaged(NOT_PARQUET.into()),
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

/// DataFusion flattens the failure to fetch a file's footer into text.
fn is_of_the_store(error: &ParquetFault) -> bool {
    match error {
        ParquetFault::External(cause) => cause.is::<object_store::Error>(),
        ParquetFault::General(cause) => cause.contains("Object Store error"),
        _ => false,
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
    of_lake(LakeError::of_store(cause.to_string()))
}

fn invalid(cause: &str) -> QueryError {
    QueryError::Invalid(cause.chars().take(MAX_CAUSE_CHARS).collect())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use arrow::datatypes::{DataType, Field, Schema};
    use datafusion::physical_plan::collect;
    use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};

    use super::*;

    #[tokio::test]
    async fn a_footer_that_cannot_be_fetched_is_not_called_damaged_and_one_that_cannot_be_decoded_is() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("junk.parquet");
        fs::write(&file, "not Parquet, and long enough to hold a footer").unwrap();
        let context = SessionContext::new_with_config(SessionConfig::new().with_collect_statistics(false));
        let schema = Schema::new(vec![Field::new("n", DataType::Int64, true)]);
        let rows = context.read_parquet(file.to_str().unwrap(), ParquetReadOptions::new().schema(&schema));
        let rows = rows.await.unwrap();
        let (first, second) = tokio::try_join!(rows.create_physical_plan(), rows.create_physical_plan()).unwrap();
        let failure = async |scan| of_query(collect(scan, context.task_ctx()).await.unwrap_err());

        assert!(matches!(failure(first).await, QueryError::Damaged(_)));
        fs::remove_file(&file).unwrap();
        assert!(matches!(failure(second).await, QueryError::Unavailable(_)));
    }
}
