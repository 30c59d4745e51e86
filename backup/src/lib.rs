//! Backups and restores. Both are a *pass*, which makes one set of stores a copy of another and writes only what
//! differs. One of the two is always a data folder. `docs/formats.md` says what a pass keeps, and where.

mod backup;
mod bodies;
mod carry;
mod index;
mod lake;
mod leftovers;
mod manifest;
mod merge;
mod pass;
mod report;
mod restore;
mod side;
mod unread;

pub use self::backup::backup;
pub use self::report::{Faults, Progress, Stage};
pub use self::restore::restore;
