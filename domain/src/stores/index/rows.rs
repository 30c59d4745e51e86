//! What the index holds of pastes: their rows, their entries in lists, and their entries in the queue of erasures.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::UserName;
use crate::pack::Place;
use crate::paste::{FIRST_REVISION, Head, Paste, PasteKey};
use crate::stores::log::Position;

/// A paste as the index holds it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PasteRow {
    pub paste: Paste,
    /// The paste's record in the `pastes` topic, which serves reads until the paste writer has stored the body.
    pub position: Position,
    /// Where the paste writer last stored the body. It saves a search of the packs, and nothing else rests on it.
    pub place: Option<Place>,
    /// `Index::find` fills it in, and writing a row ignores it.
    pub head: Option<Head>,
}

impl PasteRow {
    /// The row of a paste that is only in the log.
    pub fn new(paste: Paste, position: Position) -> Self {
        Self { paste, position, place: None, head: None }
    }

    /// Its head, also if nobody has edited it.
    pub fn history(&self) -> Cow<'_, Head> {
        self.head.as_ref().map_or_else(|| Cow::Owned(Head::unedited(self.paste.key)), Cow::Borrowed)
    }

    /// A paste's row outlasts the removal of its first revision, and then no longer stands for a body.
    pub fn has_body(&self) -> bool {
        self.head.as_ref().is_none_or(|head| head.key_of(FIRST_REVISION).is_some())
    }

    /// The entry that has the sweeper look at this paste at `due`.
    pub fn erasure(&self, due: Timestamp) -> Erasure {
        Erasure { due, key: self.paste.key, position: self.position, orphan_created_at: None, is_first_revision: false }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PasteState {
    /// Never written. After `Index::erase` of a paste that had no removal, either this or `Removed`.
    Unknown,
    Stored(Box<PasteRow>),
    Removed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listing {
    /// The pastes for which [`Paste::is_listed`] holds.
    Public,
    OwnedBy(UserName),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListEntry {
    pub created_at: Timestamp,
    pub key: PasteKey,
}

/// A paste to look at, and to erase if it is gone. `due` and `key` identify the entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Erasure {
    pub due: Timestamp,
    pub key: PasteKey,
    /// The paste's record in the `pastes` topic, which must be trimmed too.
    pub position: Position,
    /// For a paste that has no row, the time by which its packs are found.
    pub orphan_created_at: Option<Timestamp>,
    /// The entry is for the removal of the paste's first revision, and not of the paste.
    pub is_first_revision: bool,
}

impl Erasure {
    /// The entry for something that may be in a pack and have no row. Nothing waits for a trim of the log.
    pub fn of_orphan(due: Timestamp, key: PasteKey, created_at: Timestamp) -> Self {
        let position = Position::NOWHERE;
        Self { due, key, position, orphan_created_at: Some(created_at), is_first_revision: false }
    }
}
