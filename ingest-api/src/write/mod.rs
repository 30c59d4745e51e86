//! The write path: take a key, append the paste to the log, write its row, and last of all claim the
//! `Idempotency-Key` or, for an edit, move the head.

mod content;
mod edit;
mod idempotency;
mod multipart;
pub mod options;
mod rules;
mod store;
mod upload;

pub use self::content::{Content, Received};
pub use self::edit::Editor;
pub use self::idempotency::Receipt;
pub use self::multipart::receive_form;
pub use self::options::UploadOptions;
pub use self::rules::{ENVELOPE_BYTES, PASTE_LIMIT, UploadRules};
pub use self::store::PasteStore;
pub use self::upload::Uploader;
