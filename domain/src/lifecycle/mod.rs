//! The steps of a paste's life that span several stores, each in an order that survives a crash.

mod key_service;
pub mod outbox;
mod persist;
mod removal;

pub use self::key_service::KeyService;
pub use self::persist::store_body;
pub use self::removal::remove;
