//! SQL for remote analysts.

pub trait Analyst: Send + Sync {}
