//! Takes forgotten users' names out of the lake. `mask` changes rows, for flows and rewrites alike; `table` rewrites a
//! table's files, `history` cuts off its earlier versions, and `record` says which requests are carried out.

mod aliases;
mod embedded;
mod file;
mod history;
mod mask;
mod readers;
mod record;
mod rejects;
mod rows;
mod subject;
mod table;

pub use self::aliases::Aliases;
pub(crate) use self::file::ParquetFile;
pub(crate) use self::history::stored_files;
pub use self::mask::Mask;
pub use self::record::Rewrites;
pub(crate) use self::subject::Subject;
