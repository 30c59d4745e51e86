//! The lake: Delta tables, the fenced commits that land each log record once, flows' queries, rollups, upkeep,
//! snapshots and SQL. It is handed records and offsets, and knows nothing of how the log is consumed or of HTTP.

mod child_process;
mod columns;
mod commit_times;
pub mod damage;
mod drop_table;
mod error;
mod fence;
mod files;
pub mod flow;
pub mod forget;
pub mod import;
mod journal;
mod lake;
mod log_files;
pub mod rollup;
pub mod snapshot;
pub mod sql;
mod storage;
mod survey;
mod table;
mod upkeep;
mod workbench;

pub use error::{LakeError, LakeResult};
pub use files::day_of;
pub use lake::Lake;
pub use survey::{Survey, TableSummary};
pub use table::TableName;
pub use upkeep::Effort;
