//! What all Delta tables share, whoever writes them: columns, data files, the log, commits and fencing.

mod app_transactions;
mod columns;
mod commit_retry;
mod data_files;
mod fence;
mod log;
mod parquet_writer;
mod properties;
mod time_travel;

pub(crate) use self::app_transactions::LoadedTable;
pub(crate) use self::columns::{
    STRICTLY, check_years, fit, of_table, storable, storable_schema, storable_type, to_delta, utc_timestamp,
};
pub(crate) use self::commit_retry::{CommitRetry, append, commit, commit_unless_conflict, single_attempt};
pub use self::data_files::is_draft;
pub(crate) use self::data_files::{DATE, DataFile, are_stale, has_days, rows_by_day, stored_files};
pub use self::data_files::{MAX_ROWS_AGE, day_of};
pub(crate) use self::fence::{Fence, discard, history_start, move_fence, update_table};
pub(crate) use self::log::{LogFiles, commits, last_checkpoint, written_at};
pub(crate) use self::parquet_writer::{Batches, buffer_rows, encode_file, file_writer, parquet_properties};
pub(crate) use self::properties::{TOPIC_PROPERTY, declare_history, history_properties, property, topic_of};
pub(crate) use self::time_travel::{time_of, version_at};
