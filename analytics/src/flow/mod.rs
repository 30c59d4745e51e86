//! A flow's side of the lake: records become rows, a query shapes them, and a fenced commit lands them once.

mod flood;
mod input;
mod lookups;
mod marks;
mod query;
mod recent_rejects;
mod reject;
mod rejected;
mod rejected_upgrade;
mod stateless;
mod swap;
mod table;

pub use flood::FloodGauge;
pub use marks::{EarlierReads, Span};
pub use query::{FlowQuery, Output, Parameters};
pub use reject::Reject;
pub use rejected::RejectedRows;
pub(crate) use table::topic_of;
pub use table::{Advance, FlowTable, MAX_ROWS_AGE, Rows};

const DATE: &str = "date";

/// A row's place in the log. Every flow's table ends with these columns.
const INCARNATION: &str = "log_incarnation";
const PARTITION: &str = "log_partition";
const OFFSET: &str = "log_offset";
const PLACE: [&str; 3] = [INCARNATION, PARTITION, OFFSET];
