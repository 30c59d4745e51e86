//! A pack is named by when its pastes were created. So a listing finds every copy of a body, whatever the index knows.

use std::fmt;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::layout::MAX_BODY_BYTES;

const HOUR_MICROS: i64 = 60 * 60 * 1_000_000;
const SECOND_BITS: u32 = 12;
const NONCE_BITS: u32 = 40;
/// The nonce's first hexadecimal digit is the pack's kind, and this many bits follow it.
const BITS_AFTER_KIND: u32 = NONCE_BITS - 4;

/// What a pack holds. The lake lists only uploads, so a search for the other kinds goes by the packs' names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PackKind {
    Uploads,
    /// Revisions after the first, all of one second.
    Edits,
    /// The files of one upload or edit, each under its key.
    Files,
}

/// An hour of UTC, which is a folder of packs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hour(i64);

impl Hour {
    pub fn of(time: Timestamp) -> Self {
        Self(time.as_microsecond().div_euclid(HOUR_MICROS))
    }

    pub fn start(self) -> Timestamp {
        Timestamp::from_microsecond(self.0 * HOUR_MICROS).unwrap_or(Timestamp::MIN)
    }

    /// The hour whose folder has this name.
    pub fn parse(folder: &str) -> Option<Self> {
        format!("{folder}:00Z").parse().ok().map(Self::of)
    }
}

impl fmt::Display for Hour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.start().to_string();
        f.write_str(start.strip_suffix(":00:00Z").unwrap_or(&start))
    }
}

fn second_in_hour(time: Timestamp) -> u16 {
    (time.as_microsecond().rem_euclid(HOUR_MICROS) / 1_000_000) as u16
}

/// Shown as `HOUR/FIRST-LAST-NONCE`, where `FIRST` and `LAST` are seconds of that hour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PackName {
    pub hour: Hour,
    first: u16,
    last: u16,
    nonce: u64,
}

impl PackName {
    /// A new name, for pastes that were created from `first` to `last`. Both are in one hour.
    pub fn random(kind: PackKind, first: Timestamp, last: Timestamp) -> Self {
        assert!(first <= last && Hour::of(first) == Hour::of(last), "a pack's pastes are of one hour");
        let digit: u64 = match kind {
            PackKind::Uploads => rand::random_range(0..0xe),
            PackKind::Edits => 0xe,
            PackKind::Files => 0xf,
        };
        let nonce = digit << BITS_AFTER_KIND | rand::random_range(0..1 << BITS_AFTER_KIND);
        Self { hour: Hour::of(first), first: second_in_hour(first), last: second_in_hour(last), nonce }
    }

    pub fn kind(self) -> PackKind {
        match self.nonce >> BITS_AFTER_KIND {
            0xe => PackKind::Edits,
            0xf => PackKind::Files,
            _ => PackKind::Uploads,
        }
    }

    /// The second in which the pack's first paste was created.
    pub fn start(self) -> Timestamp {
        self.hour.start() + SignedDuration::from_secs(self.first.into())
    }

    /// Whether a paste that was created at this time may be in the pack.
    pub fn covers(self, created_at: Timestamp) -> bool {
        self.hour == Hour::of(created_at) && (self.first..=self.last).contains(&second_in_hour(created_at))
    }

    /// The pack's name within its hour's folder.
    pub fn file_name(self) -> String {
        format!("{:04}-{:04}-{:010x}", self.first, self.last, self.nonce)
    }

    /// `None` for a file that is no pack.
    pub fn parse(hour: Hour, file_name: &str) -> Option<Self> {
        let [first, last, nonce] = file_name.split('-').collect::<Vec<_>>()[..] else { return None };
        let nonce = u64::from_str_radix(nonce, 16).ok()?;
        let name = Self { hour, first: first.parse().ok()?, last: last.parse().ok()?, nonce };
        (name.file_name() == file_name).then_some(name)
    }

    /// The name without its hour, as the index stores it beside a paste's `created_at`.
    pub fn number(self) -> i64 {
        ((u64::from(self.first) << SECOND_BITS | u64::from(self.last)) << NONCE_BITS | self.nonce).cast_signed()
    }

    pub fn from_number(hour: Hour, number: i64) -> Self {
        let (seconds, nonce) = (number.cast_unsigned() >> NONCE_BITS, number.cast_unsigned() % (1 << NONCE_BITS));
        Self { hour, first: (seconds >> SECOND_BITS) as u16, last: (seconds % (1 << SECOND_BITS)) as u16, nonce }
    }
}

impl fmt::Display for PackName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.hour, self.file_name())
    }
}

/// Where a body starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub pack: PackName,
    pub offset: u32,
}

impl Place {
    /// The bytes that a body of this size takes. A size that no pack has room for is cut, since a record can be forged.
    pub fn range(self, size: u32) -> Range<u32> {
        self.offset..self.offset.saturating_add(size.min(MAX_BODY_BYTES as u32))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_name_covers_the_whole_seconds_of_its_first_and_last_paste() {
        let at = |time: &str| format!("2027-01-02T{time}Z").parse().unwrap();
        let name = PackName::random(PackKind::Uploads, at("17:00:07.5"), at("17:59:58.5"));
        assert!(name.to_string().starts_with("2027-01-02T17/0007-3598-"), "{name}");
        let times = ["17:00:06.999999", "17:00:07", "17:59:58.999999", "17:59:59", "18:00:08"];
        assert_eq!(times.map(|time| name.covers(at(time))), [false, true, true, false, false]);
    }

    #[test]
    fn another_programs_file_is_no_pack() {
        for file in ["", ".DS_Store", "0007-3598-00000000ff.bak", "7-3598-00000000ff", "0007-3598-00000000ff-1"] {
            assert_eq!(PackName::parse(Hour(0), file), None, "{file}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_name_survives_as_a_path_and_as_a_number(micros in -(1_i64 << 57)..1 << 57) {
            let time = Timestamp::from_microsecond(micros).unwrap();
            let kind = [PackKind::Uploads, PackKind::Edits, PackKind::Files][micros.rem_euclid(3) as usize];
            let (name, path) = { let name = PackName::random(kind, time, time); (name, name.to_string()) };
            let (folder, file) = path.split_once('/').unwrap();
            prop_assert!(name.covers(time) && name.covers(name.start()) && name.kind() == kind);
            prop_assert_eq!(PackName::parse(Hour::parse(folder).unwrap(), file), Some(name));
            prop_assert_eq!(PackName::from_number(Hour::of(time), name.number()), name);
        }
    }
}
