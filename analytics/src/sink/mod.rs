//! Lands a flow's rows in its table exactly once, with their offsets.

mod fenced_commit;
mod offset_key;
mod offsets;
mod replay_commit;
mod replayed_records;
mod schema_evolution;
mod staged_rows;

pub use self::fenced_commit::{FlowTable, OffsetAdvance};
pub use self::offset_key::LineageId;
pub(crate) use self::offset_key::Stored;
pub(crate) use self::offsets::{CommittedOffsets, transaction};
pub use self::offsets::{EarlierReads, OffsetRanges, StoredOffsets};
pub(crate) use self::replay_commit::swap;
pub use self::replayed_records::ReplayedRecords;
pub use self::schema_evolution::check_schema_change;
pub use self::staged_rows::StagedRows;
