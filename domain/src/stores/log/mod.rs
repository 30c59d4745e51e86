//! The log: topics of records, in partitions, read by groups of consumers.

mod backlog;
mod checkpoint;
mod consumer;
mod scan;
mod search;
mod store;
mod topic;
mod truncation;

pub use self::backlog::Backlog;
pub use self::checkpoint::{Checkpoint, Checkpoints, is_in_future, offsets_of};
pub use self::consumer::{Batch, Consumer, PASTE_WRITER_GROUP, Polled, flow_group};
pub use self::scan::Scan;
pub use self::store::{AppendError, Log, SerialMark};
pub use self::topic::{
    MAX_RECORD_BYTES, Offset, Offsets, POLL_BYTES, POLL_RECORDS, Partition, Position, READ_BYTES, READ_RECORDS, Record,
    Topic, TopicState,
};
