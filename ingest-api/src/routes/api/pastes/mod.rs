//! `/api/v1/pastes`

pub mod create;
pub mod delete;
pub mod list;
pub mod report;
pub mod show;
pub mod stats;
