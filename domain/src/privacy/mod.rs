//! Keeps secrets, and the names of forgotten users, from analysts.

pub mod forgetting;
pub mod redaction;
