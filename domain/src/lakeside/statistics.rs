//! How pastes are read.

pub trait Statistics: Send + Sync {}
