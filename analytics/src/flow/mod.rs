//! A flow's side of the lake: records become rows, a query shapes them, and a fenced commit lands them once.

mod flood;
mod input;
mod lookups;
mod marks;
mod plan;
mod query;
mod recent_rejects;
mod reject;
mod rejected;
mod rejected_upgrade;
pub mod runners;
mod slices;
mod stateless;
mod statement;
mod swap;
mod table;

pub use flood::FloodGauge;
pub use marks::{EarlierReads, Span};
pub use query::{FlowQuery, Output};
pub use reject::Reject;
pub use rejected::RejectedRows;
pub use statement::Parameters;
pub(crate) use table::topic_of;
pub use table::{Advance, FlowTable, MAX_ROWS_AGE, Rows};

const DATE: &str = "date";

/// The rows that one record may make. A slice of records that makes more is run again in halves.
pub const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// A row's place in the log. Every flow's table ends with these columns.
pub(crate) const INCARNATION: &str = "log_incarnation";
pub(crate) const PARTITION: &str = "log_partition";
pub(crate) const OFFSET: &str = "log_offset";
const PLACE: [&str; 3] = [INCARNATION, PARTITION, OFFSET];
