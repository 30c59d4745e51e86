//! Against abuse: anyone may report a paste, and an admin reads the reports and takes pastes down.

mod reports;
mod takedown;

pub use self::reports::{AbuseReports, MAX_REASON_CHARS, PasteReports, Reported};
pub use self::takedown::{Purge, Takedowns};
