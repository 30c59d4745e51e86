//! What is on Spillway's topics: the `.avsc` files of every released version, the record types, and their
//! Avro single-object encoding. This crate knows nothing of where records come from or go.

#[cfg(feature = "arrow")]
mod batch;
mod carried;
mod datum_reader;
mod datum_writer;
mod identity;
mod records;
mod versions;

#[cfg(feature = "arrow")]
pub use batch::{Decoded, decode_batch};
pub use carried::{Carried, Origin, Origins, without_envelope};
pub use datum_reader::Datum;
pub use identity::{Identity, ServerEvent, mark_resent, partition_key};
pub use records::{
    Delivery, EventKind, EventRecord, LogRecord, PasteRecord, READABLE_MICROS, RejectRecord, Visibility,
};
pub use versions::{CARRIED, DecodeError, EVENTS, LOGS, PASTES, REJECTS, VersionedSchema};
