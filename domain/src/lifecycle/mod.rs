//! The steps of a paste's life that span several stores, each in an order that survives a crash.

pub mod bodies;
mod erasure;
mod key_service;
pub mod outbox;
mod persist;
mod removal;
pub mod revisions;

pub use self::erasure::{Eraser, Gone};
pub use self::key_service::KeyService;
pub use self::persist::{Unstored, into_packs, store_files, store_pack};
pub use self::removal::remove;
