//! A set of pairs of byte strings, each a group's key and a value, that can spill to disk.
//!
//! One hash table of millions of values misses the processor's cache at each row, and is larger than the values. Here
//! a pair is only appended to one of many buckets, chosen by its hash. Repeats are dropped a bucket at a time, with a
//! table that fits in the cache.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{iter, mem};

use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{DiskManager, SpillFile, SpillWriter};
use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet, HashSetExt};

const BUCKETS: usize = 512;
const CHUNK_BYTES: Range<usize> = 128..32 << 10;
/// A smaller bucket keeps its repeats.
const LEAST_BYTES_TO_COMPACT: usize = 16 << 10;
/// How many times over a bucket may grow before it is compacted again, if it had many repeats and if it had few.
const GROWTH_WITH_REPEATS: usize = 3;
const GROWTH_WITHOUT: usize = 16;
/// Compacting is worth its time if it drops one part in this many.
const WORTHWHILE_PART: usize = 4;
/// What counting a bucket takes, with its tables, as a multiple of its pairs' bytes.
const COUNTING_OVERHEAD: usize = 4;
/// The memory pool knows a grouping by the word "Aggregate".
const CONSUMER: &str = "CountDistinctAggregate";

pub(super) struct PairSet {
    buckets: Vec<Bucket>,
    hasher: RandomState,
    memory: MemoryReservation,
    disk: Arc<DiskManager>,
    spill: Option<Spill>,
}

impl PairSet {
    /// Sets that agree on each pair's bucket.
    pub fn mergeable(count: usize, runtime: &RuntimeEnv) -> Vec<Self> {
        let hasher = RandomState::default();
        let new = || Self {
            buckets: iter::repeat_with(Bucket::default).take(BUCKETS).collect(),
            hasher: hasher.clone(),
            memory: MemoryConsumer::new(CONSUMER).with_can_spill(true).register(&runtime.memory_pool),
            disk: runtime.disk_manager.clone(),
            spill: None,
        };
        iter::repeat_with(new).take(count).collect()
    }

    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        let bucket = &mut self.buckets[self.hasher.hash_one((key, value)) as usize % BUCKETS];
        let chunk = bucket.chunk_with_room(key.len() + value.len() + 2 * LONG_HEADER_BYTES);
        write_field(chunk, key);
        write_field(chunk, value);
    }

    pub fn reserve_or_spill(&mut self) -> Result<()> {
        let held = self.bytes();
        if self.memory.try_resize(held).is_ok() {
            return Ok(());
        }
        self.buckets.iter_mut().for_each(Bucket::compact);
        // With little room gained, the next few rows would have every bucket compacted again.
        if !is_worthwhile(held, self.bytes()) || self.memory.try_resize(self.bytes()).is_err() {
            self.spill()?;
        }
        Ok(())
    }

    /// Takes the pairs of all `sets`. Their memory stays reserved until they are dropped.
    pub fn merge(sets: &mut [Self]) -> Result<Vec<Bucket>> {
        let is_short_of_memory = sets.iter().any(|set| set.spill.is_some());
        let mut merged: Vec<Bucket> = iter::repeat_with(Bucket::default).take(BUCKETS).collect();
        for set in sets {
            if is_short_of_memory {
                set.spill()?;
            }
            for (all, bucket) in merged.iter_mut().zip(set.buckets.drain(..)) {
                all.chunks.extend(bucket.chunks);
                all.spilled.extend(bucket.spilled);
                all.bytes += bucket.bytes;
            }
        }
        merged.retain(|bucket| bucket.bytes > 0 || !bucket.spilled.is_empty());
        Ok(merged)
    }

    fn bytes(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.bytes).sum()
    }

    fn spill(&mut self) -> Result<()> {
        let spill = self.spill.take().map_or_else(|| Spill::create(&self.disk), Ok)?;
        let spill = self.spill.insert(spill);
        for bucket in self.buckets.iter_mut().filter(|bucket| bucket.bytes > 0) {
            bucket.spilled.push(spill.append(&mem::take(&mut bucket.chunks))?);
            bucket.bytes = 0;
        }
        self.memory.free();
        Ok(spill.writer.flush()?)
    }
}

/// Pairs with like hashes, some of them repeated.
#[derive(Default)]
pub(super) struct Bucket {
    /// Each holds whole pairs, and never grows past its capacity.
    chunks: Vec<Vec<u8>>,
    /// The chunks' capacity.
    bytes: usize,
    compact_at: usize,
    spilled: Vec<Segment>,
}

impl Bucket {
    /// Reads back what was spilled, and reserves the memory to count that. Counting a bucket that was never spilled takes
    /// little beside what its sets have reserved.
    pub fn load(&mut self, pool: &Arc<dyn MemoryPool>) -> Result<MemoryReservation> {
        let memory = MemoryConsumer::new(CONSUMER).register(pool);
        for segment in mem::take(&mut self.spilled) {
            self.compact_if_due();
            let chunk = segment.read()?;
            self.bytes += chunk.capacity();
            self.chunks.push(chunk);
            if memory.try_resize(self.bytes * COUNTING_OVERHEAD).is_err() {
                self.compact();
                memory.try_resize(self.bytes * COUNTING_OVERHEAD)?;
            }
        }
        Ok(memory)
    }

    /// How many distinct values each key has.
    pub fn count_by_key(&self) -> Vec<(&[u8], i64)> {
        let mut counts = HashMap::<&[u8], i64>::default();
        let mut seen = HashSet::with_capacity(self.pairs().count());
        for pair in self.pairs().filter(|pair| seen.insert(*pair)) {
            *counts.entry(split_field(pair).0).or_default() += 1;
        }
        counts.into_iter().collect()
    }

    fn pairs(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().flat_map(|chunk| {
            let mut rest = chunk.as_slice();
            iter::from_fn(move || {
                let after = (!rest.is_empty()).then(|| split_field(split_field(rest).1).1)?;
                rest.split_off(..rest.len() - after.len())
            })
        })
    }

    fn chunk_with_room(&mut self, bytes: usize) -> &mut Vec<u8> {
        if self.chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() < bytes) {
            self.compact_if_due();
            let chunk = Vec::with_capacity((self.bytes / 4).clamp(CHUNK_BYTES.start, CHUNK_BYTES.end).max(bytes));
            self.bytes += chunk.capacity();
            self.chunks.push(chunk);
        }
        self.chunks.last_mut().expect("there is a chunk with room")
    }

    fn compact_if_due(&mut self) {
        if self.bytes >= self.compact_at.max(LEAST_BYTES_TO_COMPACT) {
            self.compact();
        }
    }

    /// Drops repeats. If there were few, the next time is put off for longer.
    fn compact(&mut self) {
        let pairs = self.pairs().count();
        let mut seen = HashSet::with_capacity(pairs);
        let kept: Vec<&[u8]> = self.pairs().filter(|pair| seen.insert(*pair)).collect();
        let growth = if is_worthwhile(pairs, kept.len()) { GROWTH_WITH_REPEATS } else { GROWTH_WITHOUT };
        if kept.len() < pairs {
            let chunk = kept.concat();
            (self.bytes, self.chunks) = (chunk.capacity(), vec![chunk]);
        }
        self.compact_at = self.bytes * growth;
    }
}

fn is_worthwhile(before: usize, after: usize) -> bool {
    after < before - before / WORTHWHILE_PART
}

/// A field starts with its length in a byte; or if it is as long as this, with this byte and then eight.
const LONG: u8 = u8::MAX;
const LONG_HEADER_BYTES: usize = 1 + size_of::<usize>();

fn write_field(chunk: &mut Vec<u8>, field: &[u8]) {
    chunk.push(field.len().min(LONG.into()) as u8);
    if field.len() >= LONG.into() {
        chunk.extend(field.len().to_ne_bytes());
    }
    chunk.extend_from_slice(field);
}

/// The first field, and what follows it.
fn split_field(bytes: &[u8]) -> (&[u8], &[u8]) {
    if bytes[0] < LONG {
        return bytes[1..].split_at(bytes[0].into());
    }
    let (length, rest) = bytes[1..].split_first_chunk().expect("a long field has its length");
    rest.split_at(usize::from_ne_bytes(*length))
}

/// One set's temporary file, which counts against `sql.spill_bytes`.
struct Spill {
    writer: BufWriter<Box<dyn SpillWriter>>,
    reader: Arc<SpillReader>,
    length: u64,
}

struct SpillReader {
    file: File,
    _deleted_when_dropped: Arc<dyn SpillFile>,
}

struct Segment(Arc<SpillReader>, Range<u64>);

impl Spill {
    fn create(disk: &Arc<DiskManager>) -> Result<Self> {
        let temporary = disk.create_tmp_file(CONSUMER)?;
        let writer = BufWriter::with_capacity(4 * CHUNK_BYTES.end, temporary.open_writer()?);
        let file = File::open(temporary.path().expect("a query spills to local files"))?;
        Ok(Self { writer, reader: Arc::new(SpillReader { file, _deleted_when_dropped: temporary }), length: 0 })
    }

    fn append(&mut self, chunks: &[Vec<u8>]) -> Result<Segment> {
        let start = self.length;
        for chunk in chunks {
            self.writer.write_all(chunk)?;
            self.length += chunk.len() as u64;
        }
        Ok(Segment(self.reader.clone(), start..self.length))
    }
}

impl Segment {
    fn read(&self) -> Result<Vec<u8>> {
        let Self(reader, range) = self;
        let mut chunk = vec![0; (range.end - range.start) as usize];
        reader.file.read_exact_at(&mut chunk, range.start)?;
        Ok(chunk)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use datafusion::execution::runtime_env::RuntimeEnvBuilder;

    use super::*;

    /// Counts 60,000 pairs in two sets, each pair three times, with values on both sides of [`LONG`].
    /// Returns the bytes spilled.
    fn check_counts(memory: usize) -> u64 {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory, 1.0).build().unwrap();
        let (mut sets, mut model) = (PairSet::mergeable(2, &runtime), BTreeMap::<_, BTreeSet<_>>::new());
        for (row, number) in (0..60_000_usize).cycle().take(180_000).enumerate() {
            // The same bytes are a key in one pair and a value in another.
            let (key, value) = ("7".repeat(number % 3), "7".repeat(number % 300) + &(number % 4999).to_string());
            let set = &mut sets[(number / 7 + row / 60_000) % 2];
            set.insert(key.as_bytes(), value.as_bytes());
            if number % 1000 < 14 {
                set.reserve_or_spill().unwrap();
            }
            model.entry(key.into_bytes()).or_default().insert(value);
        }
        let (buckets, mut counts) = (PairSet::merge(&mut sets).unwrap(), BTreeMap::<_, usize>::new());
        let spilled = runtime.disk_manager.used_disk_space();
        for mut bucket in buckets {
            bucket.load(&runtime.memory_pool).unwrap();
            for (key, count) in bucket.count_by_key() {
                *counts.entry(key.to_vec()).or_default() += count as usize;
            }
        }
        assert_eq!(counts, model.into_iter().map(|(key, values)| (key, values.len())).collect());
        spilled
    }

    #[test]
    fn pairs_are_counted_once_in_memory_and_through_disk() {
        assert_eq!(check_counts(1 << 30), 0);
        assert_ne!(check_counts(2 << 20), 0);
    }

    #[test]
    fn repeats_take_no_lasting_memory() {
        let [set] = &mut PairSet::mergeable(1, &RuntimeEnv::default())[..] else { panic!() };
        (0..100_000).for_each(|_| set.insert(b"key", &[0; 100]));
        assert!(set.bytes() < 2 * LEAST_BYTES_TO_COMPACT, "{}", set.bytes());
    }
}
