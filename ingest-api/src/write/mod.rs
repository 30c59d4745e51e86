//! The write path: take a key, append the paste to the log, write its row, and claim the `Idempotency-Key` last.

mod idempotency;
mod multipart;
pub mod options;
mod upload;

pub use self::idempotency::Receipt;
pub use self::options::UploadOptions;
pub use self::upload::{ENVELOPE_BYTES, PASTE_LIMIT, UploadRules, Uploader, paste_form_limit};
