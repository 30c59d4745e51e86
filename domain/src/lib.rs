//! Spillway's rules (keys, expiry, visibility, roles), its settings, and the traits of its seams.
//! Nothing here knows a backend, HTTP or the lake: all I/O goes through [`Stores`].

pub mod accounts;
pub mod backoff;
pub mod blobs;
pub mod cache;
mod digits;
pub mod failpoint;
pub mod forgetting;
pub mod incidents;
pub mod index;
pub mod install;
pub mod key;
pub mod key_service;
pub mod lakeside;
pub mod link_key;
pub mod log;
pub mod outbox;
pub mod paste;
pub mod priority;
pub mod proxy_notice;
pub mod redaction;
pub mod settings;
pub mod stores;
pub mod supervisor;
pub mod time;
pub mod traffic_notice;

pub use spillway_schemas::Visibility;
pub use stores::{StoreError, StoreResult, Stores};

/// Input that breaks a rule. The text is for the person who gave it, and names the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);
