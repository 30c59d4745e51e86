//! What is on Spillway's topics: the `.avsc` files of every released version, the record types, and their
//! Avro single-object encoding. This crate knows nothing of where records come from or go.

mod batch;
mod identity;
mod records;
mod versions;

pub use batch::{Decoded, READABLE_MICROS, decode_batch};
pub use identity::{Identity, ServerEvent, mark_resent, partition_key};
pub use records::{Delivery, EventKind, EventRecord, LogRecord, PasteRecord, RejectRecord, Visibility};
pub use versions::{EVENTS, Family, LOGS, PASTES, REJECTS};

/// Why a record cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("not Avro single-object encoding: it does not start with C3 01 and a schema fingerprint")]
    NotAvro,
    /// A newer release may have written it.
    #[error("unknown schema, with fingerprint {:016x}", .0.swap_bytes())]
    UnknownSchema(u64),
    #[error("does not match its schema: {0}")]
    Malformed(String),
}
