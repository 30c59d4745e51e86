//! A paste's revisions. The upload is the first, and each edit is stored under a key of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::key::PasteKey;

pub const FIRST_REVISION: u32 = 1;
/// How many revisions a paste has at most at one time.
pub const MAX_REVISIONS: usize = 100;

/// Which revision of which paste an edit is meant to be. It is that only once the paste's [`Head`] says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RevisionOf {
    pub paste: PasteKey,
    pub number: u32,
}

impl RevisionOf {
    /// From stored fields. `None` if they are malformed.
    pub fn parse(paste: &str, number: i64) -> Option<Self> {
        Some(Self { paste: paste.parse().ok()?, number: number.try_into().ok().filter(|&it| it > FIRST_REVISION)? })
    }
}

/// The revisions that a paste has. It is the one part of a paste that changes, and only by compare-and-set.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Head {
    /// The highest number so far. A removed revision's number is not used again.
    last: u32,
    /// The key under which each revision is stored. It is never empty.
    kept: BTreeMap<u32, PasteKey>,
}

impl Head {
    /// The head of a paste that nobody has edited, which the index does not store.
    pub fn unedited(paste: PasteKey) -> Self {
        Self { last: FIRST_REVISION, kept: [(FIRST_REVISION, paste)].into() }
    }

    pub fn last(&self) -> u32 {
        self.last
    }

    pub fn key_of(&self, number: u32) -> Option<PasteKey> {
        self.kept.get(&number).copied()
    }

    /// Each revision's number and key, oldest first.
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = (u32, PasteKey)> + ExactSizeIterator {
        self.kept.iter().map(|(&number, &key)| (number, key))
    }

    pub fn newest(&self) -> u32 {
        self.kept.last_key_value().map_or(self.last, |(&number, _)| number)
    }

    pub fn is_full(&self) -> bool {
        self.kept.len() >= MAX_REVISIONS
    }

    /// Whether the revision that is stored under `key` can never be read: it was removed, or another took its number.
    pub fn has_dropped(&self, number: u32, key: PasteKey) -> bool {
        number <= self.last && self.key_of(number) != Some(key)
    }

    /// `None` if the number is taken, or there is no room.
    pub fn with(&self, number: u32, key: PasteKey) -> Option<Self> {
        let kept = self.revisions().chain([(number, key)]);
        (number > self.last && !self.is_full()).then(|| Self { last: number, kept: kept.collect() })
    }

    /// `None` if no revision would be left.
    pub fn without(&self, number: u32) -> Option<Self> {
        let kept: BTreeMap<_, _> = self.revisions().filter(|&(it, _)| it != number).collect();
        (!kept.is_empty()).then_some(Self { last: self.last, kept })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::to_json;

    fn key(number: u32) -> PasteKey {
        format!("{number:07}").parse().unwrap()
    }

    #[test]
    fn a_head_is_stored_as_the_manual_gives_it() {
        let head = Head::unedited(key(1)).with(2, key(2)).unwrap();
        assert_eq!(to_json(&head), r#"{"last":2,"kept":{"1":"0000001","2":"0000002"}}"#);
    }

    #[test]
    fn a_number_is_used_once_and_the_only_revision_stays() {
        let head = Head::unedited(key(1)).with(2, key(2)).unwrap().without(2).unwrap();
        assert_eq!((head.newest(), head.with(2, key(3)), head.without(1)), (1, None, None));
        assert!(head.has_dropped(2, key(2)) && !head.has_dropped(1, key(1)) && !head.has_dropped(3, key(3)));
    }
}
