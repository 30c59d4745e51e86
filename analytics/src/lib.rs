//! The lake: Delta tables, the fenced commits that land each log record once, flows' queries, and SQL.
//! It is handed records and offsets, and knows nothing of how the log is consumed or of HTTP.

mod columns;
mod error;
pub mod flow;
pub mod import;
mod lake;
pub mod sql;
mod storage;
mod table;

pub use error::{LakeError, LakeResult};
pub use lake::Lake;
pub use table::TableName;
