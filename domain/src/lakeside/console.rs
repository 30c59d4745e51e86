//! Watching and steering the pipeline.

pub trait Console: Send + Sync {}
