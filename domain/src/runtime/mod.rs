//! What the long-running tasks of every crate share.

pub mod backoff;
pub mod failpoint;
pub mod incidents;
pub mod priority;
pub mod restart;
