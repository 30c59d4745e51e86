//! A flow's query: decodes log records into rows, and runs its SQL to make new rows and rejects. It writes nothing.

mod exact_values;
mod input;
mod lookups;
mod plan;
pub mod process_pool;
mod query;
mod reject;
mod reject_limit;
mod slices;
mod stateless;
mod statement;
mod users_flow;

pub(crate) use self::input::{TopicInput, epoch_day};
pub use self::query::{FlowQuery, TransformOutput};
pub use self::reject::Reject;
pub use self::reject_limit::RejectLimit;
pub use self::statement::{Parameters, tables_of};
pub use self::users_flow::UsersFlow;

/// The bytes of rows that one record may make. A slice of records that makes more is run again in halves.
pub const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// A row's place in the log. Every flow's table ends with these columns.
pub(crate) const INCARNATION: &str = "log_incarnation";
pub(crate) const PARTITION: &str = "log_partition";
pub(crate) const OFFSET: &str = "log_offset";
const PLACE: [&str; 3] = [INCARNATION, PARTITION, OFFSET];
