//! A flow's place in the log, as Delta's application transactions. Their names are part of the stored format.
//!
//! Rows and marks name a *lineage*: a run of offsets in which no offset stands for two records. The first is the topic's
//! incarnation. When the log loses records that the table has read, and so will reuse their offsets, the table ends that
//! lineage and goes on in `INCARNATION-1`, and so on.

use std::collections::BTreeMap;
use std::ops::Range;

use deltalake::kernel::Transaction;
use jiff::Timestamp;
use spillway_domain::stores::log::{Checkpoint, Checkpoints, Offset, Offsets, Partition, Record};

use crate::journal::Marked;

/// A hash of the lineage that the last commit read, by which a flow notices that its topic was made again.
const LAST_READ: &str = "spillway/incarnation";
/// These are followed by a lineage and a partition.
const OFFSET: &str = "spillway";
const TIME: &str = "spillway-time";
/// The offset that the time goes with. A release that knows no times moves the offset alone.
const TIME_OFFSET: &str = "spillway-time-offset";
/// Where the next lineage takes over.
const END: &str = "spillway-end";

/// Offsets of one lineage.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    pub lineage: String,
    pub ranges: BTreeMap<Partition, Range<Offset>>,
}

/// How far the lineages before one had read. If a later copy of the log is put back, their records come again.
#[derive(Clone, Default)]
pub struct EarlierReads(Vec<Checkpoints>);

impl EarlierReads {
    pub fn contains(&self, record: &Record) -> bool {
        self.0.iter().any(|lineage| lineage.get(&record.position.partition).is_some_and(|it| it.has_passed(record)))
    }
}

pub(super) fn earlier_reads(
    table: &Marked,
    incarnation: &str,
    lineage: &str,
    partitions: &[Partition],
) -> EarlierReads {
    let earlier = lineages(table, incarnation).into_iter().take_while(|it| it != lineage);
    let reached = |lineage: String| partitions.iter().map(|&it| (it, checkpoint(table, &lineage, it))).collect();
    EarlierReads(earlier.map(reached).collect())
}

pub(super) fn advancing(lineage: &str, checkpoints: &Checkpoints) -> Vec<Transaction> {
    let mut marks = vec![Transaction::new(LAST_READ, hash_of(lineage))];
    for (&partition, &Checkpoint { offset, last_record_at }) in checkpoints {
        let mark = |kind, value| Transaction::new(name(kind, lineage, partition), value);
        marks.push(mark(OFFSET, offset));
        if let Some(time) = last_record_at {
            marks.extend([mark(TIME, time.as_microsecond()), mark(TIME_OFFSET, offset)]);
        }
    }
    marks
}

/// Ends the current lineage at these checkpoints, which name every partition, and starts the next from them.
pub(super) fn forking(table: &Marked, incarnation: &str, checkpoints: &Checkpoints) -> Vec<Transaction> {
    let lineages = lineages(table, incarnation);
    let ended = lineages.last().expect("there is always the first");
    let ends = checkpoints.iter().map(|(&partition, it)| Transaction::new(name(END, ended, partition), it.offset));
    ends.chain(advancing(&nth(incarnation, lineages.len()), checkpoints)).collect()
}

/// Oldest first. The last is the current one.
pub(super) fn lineages(table: &Marked, incarnation: &str) -> Vec<String> {
    let ended = (0..).take_while(|&number| has_ended(table, &nth(incarnation, number))).count();
    (0..=ended).map(|number| nth(incarnation, number)).collect()
}

pub(super) fn has_ended(table: &Marked, lineage: &str) -> bool {
    table.mark(&name(END, lineage, 0)).is_some()
}

pub(super) fn checkpoint(table: &Marked, lineage: &str, partition: Partition) -> Checkpoint {
    let mark = |kind| table.mark(&name(kind, lineage, partition));
    let time = mark(TIME).filter(|_| mark(TIME_OFFSET) == mark(OFFSET));
    Checkpoint {
        offset: mark(OFFSET).unwrap_or(0),
        last_record_at: time.and_then(|micros| Timestamp::from_microsecond(micros).ok()),
    }
}

/// Which lineage has the rows for each of the log's records below `ends`, oldest first.
pub(super) fn spans(table: &Marked, incarnation: &str, ends: &Offsets) -> Vec<Span> {
    let (lineages, mut ends, mut spans) = (lineages(table, incarnation), ends.clone(), Vec::new());
    for (number, lineage) in lineages.iter().enumerate().rev() {
        let mut ranges = BTreeMap::new();
        for (&partition, end) in &mut ends {
            let start = number.checked_sub(1).and_then(|before| table.mark(&name(END, &lineages[before], partition)));
            let start = start.unwrap_or(0).min(*end);
            ranges.insert(partition, start..std::mem::replace(end, start));
        }
        spans.insert(0, Span { lineage: lineage.clone(), ranges });
    }
    spans
}

pub(super) fn last_read_another(table: &Marked, lineage: &str) -> bool {
    table.mark(LAST_READ).is_some_and(|hash| hash != hash_of(lineage))
}

fn nth(incarnation: &str, number: usize) -> String {
    if number == 0 { incarnation.to_owned() } else { format!("{incarnation}-{number}") }
}

fn name(kind: &str, lineage: &str, partition: Partition) -> String {
    format!("{kind}/{lineage}/{partition}")
}

fn hash_of(lineage: &str) -> i64 {
    let hash = blake3::hash(lineage.as_bytes());
    i64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")) & i64::MAX
}
