//! Takes forgotten users' names out of the lake. `mask` changes rows, for flows and rewrites alike; `rewrite_tables`
//! rewrites a table's files, and `history` cuts off its earlier versions.

mod aliases;
mod completed_requests;
mod editable_rows;
mod embedded_names;
mod history;
mod legacy_visitors;
mod mask;
mod parquet_file;
mod rejects;
mod rewrite_tables;
mod table_kind;

pub use self::aliases::Aliases;
pub(crate) use self::completed_requests::start_record_of_rewrites;
pub use self::completed_requests::{REWRITES_FILE, Rewrites, record_rewrites, rewrites};
pub use self::mask::Mask;
pub(crate) use self::parquet_file::ParquetFile;
pub use self::rewrite_tables::mask_tables;
pub(crate) use self::table_kind::TableKind;

/// The columns that name people.
const USER_ID: &str = "user_id";
const ANONYMOUS_ID: &str = "anonymous_id";
const TARGET: &str = "target";
const PRODUCER: &str = "producer";
const OWNER: &str = "owner";

/// Whether a column has this name, as a source's field `userId` gives `userid` for `user_id`.
fn is_named(column: &str, name: &str) -> bool {
    let letters = |text: &str| text.replace('_', "").to_ascii_lowercase();
    letters(column) == letters(name)
}
