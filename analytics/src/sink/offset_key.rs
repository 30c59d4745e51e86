//! The ids of the Delta application transactions in which offsets are stored. Their text is part of the stored format.

use std::fmt;
use std::ops::Deref;

use spillway_domain::stores::log::Partition;

/// Names a *lineage*: a run of offsets in which no offset stands for two records. Rows have it as `log_incarnation`.
///
/// The first is the topic's incarnation. When the log loses records that a table has read, and so will reuse their
/// offsets, the table ends that lineage and goes on in `INCARNATION-1`, and so on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineageId(String);

impl LineageId {
    /// Counted from 0.
    pub fn nth(incarnation: &str, number: usize) -> Self {
        Self(if number == 0 { incarnation.to_owned() } else { format!("{incarnation}-{number}") })
    }

    /// A number that stands for the lineage, since a transaction can hold no text.
    pub(super) fn hash(&self) -> i64 {
        let hash = blake3::hash(self.as_bytes());
        i64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")) & i64::MAX
    }
}

impl Deref for LineageId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// What the transaction of an [`OffsetKey`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stored {
    /// The next offset to read.
    Offset,
    /// When the last record that was read was appended, in microseconds.
    Time,
    /// The offset that the time goes with. A release that knows no times moves the offset alone.
    TimeOffset,
    /// Where the next lineage takes over.
    End,
}

/// In the order of [`Stored`].
const PREFIXES: [&str; 4] = ["spillway", "spillway-time", "spillway-time-offset", "spillway-end"];

/// Printed as `PREFIX/LINEAGE/PARTITION`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct OffsetKey(pub Stored, pub LineageId, pub Partition);

impl OffsetKey {
    /// `None` for the id of any other transaction.
    pub fn parse(app_id: &str) -> Option<Self> {
        let (prefix, rest) = app_id.split_once('/')?;
        let (lineage, partition) = rest.split_once('/')?;
        let all = [Stored::Offset, Stored::Time, Stored::TimeOffset, Stored::End];
        let stored = all.into_iter().find(|&it| PREFIXES[it as usize] == prefix)?;
        Some(Self(stored, LineageId(lineage.to_owned()), partition.parse().ok()?))
    }
}

impl fmt::Display for OffsetKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", PREFIXES[self.0 as usize], &*self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_stored_text_of_each_key_never_changes() {
        let text = |stored, number| OffsetKey(stored, LineageId::nth("abc", number), 7).to_string();
        assert_eq!(text(Stored::Offset, 0), "spillway/abc/7");
        assert_eq!(text(Stored::Time, 0), "spillway-time/abc/7");
        assert_eq!(text(Stored::TimeOffset, 1), "spillway-time-offset/abc-1/7");
        assert_eq!(text(Stored::End, 12), "spillway-end/abc-12/7");
    }

    #[test]
    fn a_lineages_hash_is_the_start_of_its_blake3_without_the_sign() {
        // BLAKE3's published hash of no bytes starts af 13 49 b9 f5 f9 a1 a6.
        assert_eq!(LineageId::nth("", 0).hash(), 0x26a1_f9f5_b949_13af);
    }

    #[test]
    fn other_transactions_are_not_taken_for_offsets() {
        for id in
            ["spillway/incarnation", "spillway-replay", "rollup/recounted/2031-05-17", "spillway/a/b", "other/a/1"]
        {
            assert_eq!(OffsetKey::parse(id), None, "{id}");
        }
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn a_key_is_parsed_as_it_was_printed(kind in 0..4_usize, name in "[a-f0-9-]{1,36}", fork in 0..3_usize, at: i32) {
            let stored = [Stored::Offset, Stored::Time, Stored::TimeOffset, Stored::End][kind];
            let key = OffsetKey(stored, LineageId::nth(&name, fork), at);
            prop_assert_eq!(OffsetKey::parse(&key.to_string()), Some(key));
        }
    }
}
