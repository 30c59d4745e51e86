//! A window at one place in a partition, and the repeats that it has found on its way there.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::ops::Range;

use jiff::Timestamp;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Checkpoint, Offset, Position, READ_RECORDS, Record};

use super::partition::LogPartition;
use super::window::{Slice, Window};

/// 2 MiB of runs of repeats. Past that the oldest runs are forgotten, and a flow that needs them works them out again.
const MAX_RUNS: usize = 2 * READ_RECORDS;

pub struct Tracker {
    incarnation: String,
    window: Window,
    read: Checkpoint,
    /// Until the tracker reaches this slice, the window lacks its start and its answers are not kept.
    warming_up_for: Option<Slice>,
    pub repeats: Repeats,
}

impl Tracker {
    /// `start` is where the window of `wanted` starts.
    pub fn new(source: &LogPartition, start: Offset, wanted: &Record) -> Self {
        Self {
            incarnation: source.incarnation.clone(),
            window: Window::new(source.capacity),
            read: start.into(),
            warming_up_for: Some(Slice::of(wanted.appended_at)),
            repeats: Repeats { known: start..start, runs: VecDeque::new() },
        }
    }

    /// Whether the log still has the records that this tracker read, and still has as many partitions.
    pub async fn is_true_to(&self, source: &LogPartition) -> StoreResult<bool> {
        let read = [(source.partition, self.read)].into();
        Ok(self.incarnation == source.incarnation
            && self.window.capacity == source.capacity
            && source.log.truncations(source.topic, &source.incarnation, &read).await?.is_empty())
    }

    /// False if the log was rewound between this tracker's reading and that of `records` by a reader at `before`.
    pub fn agrees_with(&self, source: &LogPartition, before: Checkpoint, records: &[&Record]) -> bool {
        let last_read = records.binary_search_by_key(&self.read.offset, |record| record.position.offset + 1);
        let theirs = last_read.map_or(before, |index| Checkpoint::after(records[index]));
        let times = theirs.last_record_at.zip(self.read.last_record_at).filter(|_| theirs.offset == self.read.offset);
        self.incarnation == source.incarnation && times.is_none_or(|(theirs, ours)| theirs == ours)
    }

    pub fn has_read(&self, checkpoint: Checkpoint) -> bool {
        checkpoint.offset <= self.read.offset
    }

    /// Whether this tracker reaches `wanted` sooner than a new tracker would from `start`, the start of its window.
    pub fn leads_to(&self, start: Offset, wanted: &Record) -> bool {
        let is_on_its_way =
            |slice| slice == Slice::of(wanted.appended_at) && self.read.offset <= wanted.position.offset;
        start <= self.read.offset && self.warming_up_for.is_none_or(is_on_its_way)
    }

    pub fn next_offset(&self) -> Offset {
        self.read.offset
    }

    /// The first offset for which the tracker knows the repeats.
    pub fn known_from(&self) -> Option<Offset> {
        self.warming_up_for.is_none().then_some(self.repeats.known.start)
    }

    /// Cancel-safe: the tracker keeps all that it has read.
    pub async fn read_up_to(&mut self, source: &LogPartition, record: &Record) -> StoreResult<()> {
        let mut scan = source.log.scan(source.topic, source.partition, self.read.offset..record.position.offset);
        while let Some(records) = scan.next().await? {
            self.follow(&records);
        }
        Ok(())
    }

    /// Takes in the records that the tracker has not read yet. They must follow its last record with no gap.
    pub fn follow(&mut self, records: &[impl Borrow<Record>]) {
        let next = self.read.offset;
        for record in records.iter().map(Borrow::borrow).skip_while(|record| record.position.offset < next) {
            if self.warming_up_for.take_if(|slice| *slice == Slice::of(record.appended_at)).is_some() {
                self.repeats.known.start = record.position.offset;
            }
            if self.window.is_repeat(record) && self.warming_up_for.is_none() {
                self.repeats.add(record);
            }
            self.read = Checkpoint::after(record);
        }
        self.repeats.known.end = self.read.offset;
    }

    pub fn forget_before(&mut self, offset: Offset) {
        self.repeats.runs.retain(|run| run.offsets.end > offset);
        self.repeats.known.start = offset;
    }
}

/// The repeats in a range of offsets.
pub struct Repeats {
    known: Range<Offset>,
    runs: VecDeque<Run>,
}

struct Run {
    offsets: Range<Offset>,
    /// A log that went back gives the same offsets to other records, which must not be dropped.
    appended_at: Timestamp,
}

impl Repeats {
    pub fn covers(&self, records: &[&Record]) -> bool {
        [records.first(), records.last()].into_iter().flatten().all(|it| self.known.contains(&it.position.offset))
    }

    pub fn among(&self, records: &[&Record]) -> Vec<Position> {
        records.iter().filter(|record| self.contains(record)).map(|record| record.position).collect()
    }

    pub fn has_room_for_a_read(&self) -> bool {
        self.runs.len() + READ_RECORDS <= MAX_RUNS
    }

    fn contains(&self, Record { position, appended_at, .. }: &Record) -> bool {
        let run = self.runs.get(self.runs.partition_point(|run| run.offsets.end <= position.offset));
        run.is_some_and(|run| run.offsets.contains(&position.offset) && run.appended_at == *appended_at)
    }

    fn add(&mut self, &Record { position: Position { offset, .. }, appended_at, .. }: &Record) {
        if let Some(run) =
            self.runs.back_mut().filter(|run| (run.offsets.end, run.appended_at) == (offset, appended_at))
        {
            run.offsets.end += 1;
            return;
        }
        if self.runs.len() == MAX_RUNS
            && let Some(oldest) = self.runs.pop_front()
        {
            self.known.start = oldest.offsets.end;
        }
        self.runs.push_back(Run { offsets: offset..offset + 1, appended_at });
    }
}
