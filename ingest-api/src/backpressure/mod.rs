//! Backpressure: keeps a node from queueing without bound when memory, the log or the CPU is full.

mod memory_budget;
mod offload;
mod producer_backlog;

pub use self::memory_budget::{Class, LARGE_BODY_BYTES, MemoryBudget, Reservation, with_guard};
pub use self::offload::{Offload, Offloads, cores};
pub use self::producer_backlog::Backlogs;
