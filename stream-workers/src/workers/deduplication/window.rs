//! The rule: a record is a repeat if its identity is in the window of records before it.
//!
//! The window is cut only where the records themselves say: where their times enter another slice, and at every so many
//! ids after that. So a reader that starts at any earlier slice comes to hold the very same window.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};
use std::time::Duration;

use jiff::Timestamp;
use spillway_domain::stores::log::Record;
use spillway_schemas::Identity;

use super::candidate::{Candidate, late_first_copy};

const SLICE_SECONDS: i64 = 15 * 60;
/// The slices kept beside the record's own slice, so the window is 60 to 75 minutes long.
const SLICES_KEPT: i64 = 4;
pub const LONGEST_WINDOW: Duration = Duration::from_secs(((SLICES_KEPT + 1) * SLICE_SECONDS) as u64);

/// A full window drops this share of its ids at a time.
const GENERATIONS_WHEN_FULL: usize = 10;
/// A limit that is reached only if the log's clock swings back and forth between two slices.
const MAX_GENERATIONS: usize = 32;

/// A quarter of an hour, by the log's clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slice(i64);

impl Slice {
    pub fn of(time: Timestamp) -> Self {
        Self(time.as_second().div_euclid(SLICE_SECONDS))
    }

    pub fn distance(self, other: Self) -> i64 {
        (self.0 - other.0).abs()
    }

    /// Whether two slices are within a window, either way round: a new leader's clock may be behind the last one's.
    pub fn is_near(self, other: Self) -> bool {
        self.distance(other) <= SLICES_KEPT
    }

    pub fn window_start(self) -> Timestamp {
        Timestamp::from_second((self.0 - SLICES_KEPT) * SLICE_SECONDS).unwrap_or(Timestamp::MIN)
    }
}

pub struct Window {
    /// Oldest first.
    generations: VecDeque<Generation>,
    /// The number of generations, from the oldest, up to the last that holds a resent event. At 0, no read is parsed.
    up_to_last_resent: usize,
    pub capacity: usize,
    /// Random, so that no producer can make two digests collide.
    hash_key: [u8; 32],
}

struct Generation {
    slice: Slice,
    /// Neighbouring items of a posted batch share an entry, with a bit for each item.
    seen: HashMap<Digest, u32, BuildHasherDefault<LastWord>>,
}

/// 128 bits: among four million ids, a new one is taken for a repeat once in 10^31 times.
type Digest = [u8; 16];

impl Window {
    /// The window holds the newest `capacity` ids of the last hour, and at most a fifth more.
    pub fn new(capacity: usize) -> Self {
        Self { generations: VecDeque::new(), up_to_last_resent: 0, capacity, hash_key: rand::random() }
    }

    /// Adds the partition's next record. Repeats are remembered too, or an answer would depend on all earlier records.
    pub fn is_repeat(&mut self, record: &Record) -> bool {
        let slice = Slice::of(record.appended_at);
        let generation_size = self.capacity.div_ceil(GENERATIONS_WHEN_FULL);
        if self.generations.back().is_none_or(|newest| newest.slice != slice || newest.seen.len() >= generation_size) {
            self.begin_generation(slice);
        }
        let Some(Candidate { identity, is_resent }) = Candidate::of(&record.payload) else {
            return self.up_to_last_resent > 0
                && late_first_copy(record).is_some_and(|first| self.holds(self.digest(first.identity())));
        };
        let (digest, bit) = self.digest(identity);
        let is_repeat = self.holds((digest, bit));
        *self.generations.back_mut().expect("one was begun").seen.entry(digest).or_default() |= bit;
        if is_resent {
            self.up_to_last_resent = self.generations.len();
        }
        is_repeat
    }

    fn holds(&self, (digest, bit): (Digest, u32)) -> bool {
        self.generations.iter().any(|it| it.seen.get(&digest).is_some_and(|bits| bits & bit != 0))
    }

    fn begin_generation(&mut self, slice: Slice) {
        let mut ids = 0;
        let is_needed = |generation: &&Generation| {
            let has_room = ids < self.capacity;
            ids += generation.seen.len();
            has_room && generation.slice.is_near(slice)
        };
        let kept = self.generations.iter().rev().take(MAX_GENERATIONS - 1).take_while(is_needed).count();
        let dropped = self.generations.drain(..self.generations.len() - kept).len();
        self.up_to_last_resent = self.up_to_last_resent.saturating_sub(dropped);
        self.generations.push_back(Generation { slice, seen: HashMap::default() });
    }

    fn digest(&self, identity: Identity) -> (Digest, u32) {
        const BITS: i64 = u32::BITS as i64;
        let (producer, id, entry, bit) = match identity {
            Identity::Event { producer, event_id } => (producer, event_id.as_bytes(), i64::MIN, 0),
            Identity::BatchItem { producer, batch_id, index } => {
                (producer, batch_id, index.div_euclid(BITS), index.rem_euclid(BITS))
            }
        };
        let mut hasher = blake3::Hasher::new_keyed(&self.hash_key);
        hasher.update(&entry.to_le_bytes()).update(&producer.map_or(usize::MAX, str::len).to_le_bytes());
        let hash = hasher.update(producer.unwrap_or_default().as_bytes()).update(id).finalize();
        (*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"), 1 << bit)
    }
}

/// A hasher that just takes a word of the digest, which needs no further hashing.
#[derive(Default)]
struct LastWord(u64);

impl Hasher for LastWord {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.last_chunk().map_or(self.0, |word| u64::from_ne_bytes(*word));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use spillway_domain::stores::log::Position;
    use spillway_schemas::{Delivery, EventKind, EventRecord, LogRecord, mark_resent};

    use super::*;

    fn at(minute: i64, payload: Bytes) -> Record {
        let appended_at = Timestamp::from_second(minute * 60).unwrap();
        Record::new(Position { partition: 0, offset: 0 }, appended_at, payload)
    }

    fn posted(id: impl ToString) -> Bytes {
        let id = id.to_string();
        EventRecord { delivery: Delivery::AtLeastOnce, ..EventRecord::new(&id, EventKind::Like, 0) }.encode()
    }

    fn ids(window: &Window) -> usize {
        window.generations.iter().map(|generation| generation.seen.len()).sum()
    }

    #[test]
    fn an_id_is_remembered_for_an_hour_from_any_minute_across_midnight_and_forgotten_after_75_minutes() {
        for first in 23 * 60..24 * 60 {
            for (later, expected) in [(0, true), (60, true), (75, false)] {
                let mut window = Window::new(100);
                assert!(!window.is_repeat(&at(first, posted("a"))));
                assert_eq!(window.is_repeat(&at(first + later, posted("a"))), expected, "{first} + {later}");
            }
        }
    }

    #[test]
    fn a_flood_shortens_the_window_but_drops_no_first_copy_and_stays_within_the_bound() {
        let mut window = Window::new(1000);
        for id in 0..10_000 {
            assert!(!window.is_repeat(&at(0, posted(id))));
            assert!(ids(&window) <= 1200);
        }
        assert!(window.is_repeat(&at(0, posted(9000))));
        assert!(!window.is_repeat(&at(0, posted(0))));
    }

    #[test]
    fn the_servers_own_events_take_no_room_and_32_lines_of_a_batch_take_that_of_one_id() {
        let (mut window, batch_id) = (Window::new(1000), Bytes::from("batch"));
        let line = |batch_index| LogRecord { batch_id: Some(&batch_id), batch_index, ..LogRecord::default() }.encode();
        let read = at(0, EventRecord::new("same", EventKind::Read, 0).encode());
        assert!(!window.is_repeat(&read) && !window.is_repeat(&read));
        // Only the even lines of the first try reached the log.
        assert!((0..320).step_by(2).all(|index| !window.is_repeat(&at(0, line(index)))));
        assert!((0..320).all(|index| window.is_repeat(&at(0, line(index))) == (index % 2 == 0)));
        assert_eq!(ids(&window), 10);
    }

    #[test]
    fn a_late_first_copy_is_a_repeat_while_the_window_holds_its_resent_one() {
        let (mut window, read) = (Window::new(100), |id| EventRecord::new(id, EventKind::Read, 0).encode());
        assert!(!window.is_repeat(&at(0, posted("a"))) && !window.is_repeat(&at(30, mark_resent(read("resent")))));
        for (minute, expected) in [(30, true), (60, true), (90, true), (105, false)] {
            assert_eq!(window.is_repeat(&at(minute, read("resent"))), expected, "{minute}");
            assert!(!window.is_repeat(&at(minute, read("other"))));
        }
        assert_eq!(window.up_to_last_resent, 0);
    }

    #[test]
    fn a_reader_that_starts_after_any_record_outside_the_window_gives_the_same_answers() {
        let (mut random, mut minute) = (StdRng::seed_from_u64(1), 10_000);
        let record = |_| {
            minute += match random.random_range(0..400) {
                0 => random.random_range(-200..200),
                1..20 => random.random_range(-3..12),
                _ => 0,
            };
            at(minute, posted(random.random_range(0..300)))
        };
        let log: Vec<Record> = (0..3000).map(record).collect();
        for capacity in [40, 1000] {
            let answers = |records: &[Record]| {
                let mut window = Window::new(capacity);
                records.iter().map(|record| window.is_repeat(record)).collect::<Vec<_>>()
            };
            let expected = answers(&log);
            assert!(expected.contains(&true));
            for from in (0..log.len() - 100).step_by(97) {
                let is_outside = |it: &Record| !Slice::of(it.appended_at).is_near(Slice::of(log[from].appended_at));
                let start = log[..from].iter().rposition(is_outside).map_or(0, |index| index + 1);
                assert_eq!(answers(&log[start..from + 100])[from - start..], expected[from..from + 100], "from {from}");
            }
        }
    }
}
