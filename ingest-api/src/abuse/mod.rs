//! Against abuse: anyone may report a paste, and an admin reads the reports and takes pastes down.

mod reports;
mod takedown;

pub use self::reports::{MAX_REASON_CHARS, Report, Reported, dismiss, report, reports};
pub use self::takedown::{Purge, find_paste, remove_owned_by, remove_paste};
