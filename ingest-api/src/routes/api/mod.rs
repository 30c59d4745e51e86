//! `/api/v1`: JSON in and out, with errors as problem documents.

pub mod events;
pub mod logs;
pub mod pastes;
pub mod public;
mod summary;
