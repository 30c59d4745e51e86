//! Packs: many pastes' bodies in one file or object. `docs/formats.md` has their names and layout.

mod layout;
mod name;

pub use self::layout::{Edit, MAX_BODY_BYTES, MAX_ENTRIES, MAX_TOC_BYTES, Toc, TocEntry, encode};
pub use self::name::{Hour, PackKind, PackName, Place};
