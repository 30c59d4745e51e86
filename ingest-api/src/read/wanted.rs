//! What the caches are asked for: a revision's body, or one of its files that is in a pack.

use spillway_domain::files::{FileEntry, MAX_INLINE_BYTES, Manifest};
use spillway_domain::paste::PasteKey;
use spillway_domain::stores::index::PasteRow;

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub row: &'a PasteRow,
    pub file: Option<(&'a Manifest, &'a FileEntry)>,
}

/// Names bytes that never change: the revision's key and, for a file, where that starts in its pack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BodyId {
    pub key: PasteKey,
    pub file_at: Option<u32>,
}

impl BodyId {
    pub fn of(key: PasteKey) -> Self {
        Self { key, file_at: None }
    }
}

impl Wanted<'_> {
    pub fn id(self) -> BodyId {
        BodyId { key: self.row.paste.key, file_at: self.file.map(|(_, file)| file.range().start) }
    }

    pub fn size(self) -> usize {
        self.file.map_or(self.row.paste.size, |(_, file)| file.size) as usize
    }

    pub fn matches(self, bytes: &[u8]) -> bool {
        self.file.map_or_else(|| self.row.paste.matches(bytes), |(_, file)| file.matches(bytes))
    }

    /// One large file would push hundreds of texts out of a cache.
    pub fn is_too_large_to_cache(self) -> bool {
        self.file.is_some() && self.size() > MAX_INLINE_BYTES
    }
}
