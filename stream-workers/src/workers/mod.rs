//! The consumers and periodic tasks that a worker process runs.

pub mod deduplication;
pub mod flow;
pub mod lag;
pub mod paste_writer;
pub mod sweeper;
pub mod upkeep;
