//! The index's contents as plain entries, by which one index is copied into another of either profile.

use jiff::Timestamp;

use super::collection::{Collection, Ttl};
use super::rows::{Erasure, PasteRow};
use crate::paste::{Head, PasteKey};

/// The most entries in one [`Page`].
pub const PAGE_ENTRIES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Removals,
    Heads,
    Pastes,
    Erasures,
    Accesses,
    /// Every collection but the salts.
    Documents,
    Salts,
}

impl Table {
    /// A writer stores what an entry needs before the entry itself: an erasure before its removal, and an edit's row
    /// before the head that names it. So a copy of a live index that reads in this order lacks nothing that it needs.
    pub const IN_READING_ORDER: [Self; 7] =
        [Self::Removals, Self::Heads, Self::Pastes, Self::Erasures, Self::Accesses, Self::Documents, Self::Salts];
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Entry {
    Removal {
        key: PasteKey,
        nonce: i64,
    },
    Head {
        key: PasteKey,
        head: Head,
    },
    /// Without its head.
    Paste(Box<PasteRow>),
    Erasure(Erasure),
    Access {
        key: PasteKey,
        at: Timestamp,
    },
    Document {
        collection: Collection,
        name: String,
        json: String,
        /// What is left of it.
        ttl: Ttl,
    },
}

impl Entry {
    /// Unique in its table.
    pub fn name(&self) -> String {
        match self {
            Self::Removal { key, .. } | Self::Head { key, .. } | Self::Access { key, .. } => key.to_string(),
            Self::Paste(row) => row.paste.key.to_string(),
            Self::Erasure(erasure) => format!("{}/{}", erasure.due.as_microsecond(), erasure.key),
            Self::Document { collection, name, .. } => format!("{}/{name}", collection.name()),
        }
    }
}

/// Where an export goes on. Only the index that gave it can read it.
pub type Cursor = Vec<u8>;

/// It may be empty and yet have a next.
pub struct Page {
    pub entries: Vec<Entry>,
    pub next: Option<Cursor>,
}
