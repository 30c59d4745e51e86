//! Spillway's rules (keys, expiry, visibility, roles), its settings, and the traits of its stores and services.
//! Nothing here knows a backend, HTTP or the lake: all I/O goes through [`Stores`].

pub mod accounts;
pub mod carried;
pub mod epoch;
mod error;
pub mod files;
pub mod install;
pub mod lifecycle;
pub mod notices;
pub mod pack;
pub mod paste;
pub mod pause;
pub mod privacy;
pub mod privatebin;
pub mod runtime;
pub mod services;
pub mod settings;
pub mod standby;
pub mod stores;
pub mod time;
mod user_name;
pub mod views;

pub use spillway_schemas::Visibility;

pub use self::error::{Cause, Invalid, StoreError, StoreResult, check_format};
pub use self::stores::Stores;
pub use self::stores::documents::to_json;
pub use self::user_name::UserName;
