//! Reads and writes a flow's offsets, which are stored in its table as Delta's application transactions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use deltalake::kernel::Transaction;
use jiff::Timestamp;
use spillway_domain::stores::log::{Checkpoint, Checkpoints, Offset, Offsets, Partition, Position, Record, TopicState};
use spillway_schemas::Origin;

use super::offset_key::{LineageId, OffsetKey, Stored};

/// A hash of the lineage that the last commit read, by which a flow notices that its topic was made again.
const LAST_READ: &str = "spillway/incarnation";

/// How far a table has read, in each lineage.
pub(crate) type CommittedOffsets = BTreeMap<LineageId, Offsets>;

/// Offsets of one lineage.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OffsetRanges {
    pub lineage: LineageId,
    pub ranges: BTreeMap<Partition, Range<Offset>>,
}

/// What a table has read under other offsets: in earlier lineages, whose records are delivered again if a later copy of
/// the log is restored, and in the logs that records were carried from.
#[derive(Clone, Default)]
pub struct EarlierReads {
    lineages: Vec<Checkpoints>,
    /// By incarnation.
    other_logs: Arc<BTreeMap<String, OtherLog>>,
}

struct OtherLog {
    ended_lineages: Vec<Checkpoints>,
    reached: Offsets,
}

impl EarlierReads {
    pub fn contains(&self, record: &Record) -> bool {
        let was_read_at = |Origin { incarnation, partition, offset }| {
            self.other_logs.get(incarnation).is_some_and(|log| {
                log.reached.get(&partition).is_some_and(|&reached| offset < reached)
                    || any_passed(&log.ended_lineages, Position { partition, offset }, record.appended_at)
            })
        };
        any_passed(&self.lineages, record.position, record.appended_at) || record.origins.iter().any(was_read_at)
    }
}

fn any_passed(lineages: &[Checkpoints], position: Position, appended_at: Timestamp) -> bool {
    let has_passed = |it: &Checkpoint| it.has_passed(position.offset, appended_at);
    lineages.iter().any(|lineage| lineage.get(&position.partition).is_some_and(has_passed))
}

/// The offsets in one version of a table.
#[derive(Clone, Copy)]
pub struct StoredOffsets<'a>(pub(crate) &'a BTreeMap<String, i64>);

impl StoredOffsets<'_> {
    /// New rows' `log_incarnation`: the topic's incarnation, unless the log has lost records that this table read.
    pub fn lineage(self, incarnation: &str) -> LineageId {
        LineageId::nth(incarnation, self.forks(incarnation))
    }

    /// Where to resume each partition.
    pub fn checkpoints(self, lineage: &LineageId, partitions: impl IntoIterator<Item = Partition>) -> Checkpoints {
        partitions.into_iter().map(|it| (it, self.checkpoint(lineage, it))).collect()
    }

    pub fn earlier_reads(self, topic: &TopicState, lineage: &LineageId) -> EarlierReads {
        let all = self.all();
        let before = |incarnation: &str, lineage: &LineageId| {
            let earlier = (0..=self.forks(incarnation)).map(|number| LineageId::nth(incarnation, number));
            let reached = |it| self.checkpoints(&it, all.get(&it).into_iter().flat_map(Offsets::keys).copied());
            earlier.take_while(|it| it != lineage).map(reached).collect()
        };
        let other_log = |incarnation: &LineageId| {
            let last = self.lineage(incarnation);
            let (ended_lineages, reached) = (before(incarnation, &last), all.get(&last).cloned().unwrap_or_default());
            (incarnation.to_string(), OtherLog { ended_lineages, reached })
        };
        let other_logs = Arc::new(all.keys().filter(|it| !it.starts_with(&topic.incarnation)).map(other_log).collect());
        EarlierReads { lineages: before(&topic.incarnation, lineage), other_logs }
    }

    /// Ends the current lineage at these checkpoints, which name every partition, and starts the next from them.
    pub(super) fn forking(self, incarnation: &str, checkpoints: &Checkpoints) -> Vec<Transaction> {
        let (ended, next) = (&self.lineage(incarnation), LineageId::nth(incarnation, self.forks(incarnation) + 1));
        let ends = checkpoints.iter().map(|(&partition, it)| transaction(Stored::End, ended, partition, it.offset));
        ends.chain(advancing(&next, checkpoints)).collect()
    }

    fn forks(self, incarnation: &str) -> usize {
        (0..).take_while(|&number| self.has_ended(&LineageId::nth(incarnation, number))).count()
    }

    pub(super) fn has_ended(self, lineage: &LineageId) -> bool {
        self.read(Stored::End, lineage, 0).is_some()
    }

    fn checkpoint(self, lineage: &LineageId, partition: Partition) -> Checkpoint {
        let stored = |kind| self.read(kind, lineage, partition);
        let time = stored(Stored::Time).filter(|_| stored(Stored::TimeOffset) == stored(Stored::Offset));
        Checkpoint {
            offset: stored(Stored::Offset).unwrap_or(0),
            last_record_at: time.and_then(|micros| Timestamp::from_microsecond(micros).ok()),
        }
    }

    /// Which lineage has the rows for each of the log's records below `ends`, oldest first.
    pub fn spans(self, incarnation: &str, ends: &Offsets) -> Vec<OffsetRanges> {
        let (nth, mut ends, mut spans) = (|number| LineageId::nth(incarnation, number), ends.clone(), Vec::new());
        for number in (0..=self.forks(incarnation)).rev() {
            let mut ranges = BTreeMap::new();
            for (&partition, end) in &mut ends {
                let start = number.checked_sub(1).and_then(|before| self.read(Stored::End, &nth(before), partition));
                let start = start.unwrap_or(0).min(*end);
                ranges.insert(partition, start..std::mem::replace(end, start));
            }
            spans.insert(0, OffsetRanges { lineage: nth(number), ranges });
        }
        spans
    }

    /// Whether the last commit came from another incarnation of the topic.
    pub fn last_read_another(self, lineage: &LineageId) -> bool {
        self.0.get(LAST_READ).is_some_and(|&hash| hash != lineage.hash())
    }

    /// The incarnation that the last commit came from, and where the table stands in it.
    pub fn last_read(self) -> Option<(String, Checkpoints)> {
        let all = self.all();
        let incarnation = all.keys().find(|it| !self.last_read_another(&self.lineage(it)))?;
        let lineage = self.lineage(incarnation);
        let last_partition = *all.get(&lineage)?.keys().next_back()?;
        Some((incarnation.to_string(), self.checkpoints(&lineage, 0..=last_partition)))
    }

    pub(crate) fn all(self) -> CommittedOffsets {
        let mut committed = CommittedOffsets::new();
        for (app_id, &offset) in self.0 {
            if let Some(OffsetKey(Stored::Offset, lineage, partition)) = OffsetKey::parse(app_id) {
                committed.entry(lineage).or_default().insert(partition, offset);
            }
        }
        committed
    }

    fn read(self, stored: Stored, lineage: &LineageId, partition: Partition) -> Option<i64> {
        self.0.get(&OffsetKey(stored, lineage.clone(), partition).to_string()).copied()
    }
}

pub(super) fn advancing(lineage: &LineageId, checkpoints: &Checkpoints) -> Vec<Transaction> {
    let mut txns = vec![Transaction::new(LAST_READ, lineage.hash())];
    for (&partition, &Checkpoint { offset, last_record_at }) in checkpoints {
        let stored = |kind, value| transaction(kind, lineage, partition, value);
        txns.push(stored(Stored::Offset, offset));
        if let Some(time) = last_record_at {
            txns.extend([stored(Stored::Time, time.as_microsecond()), stored(Stored::TimeOffset, offset)]);
        }
    }
    txns
}

pub(crate) fn transaction(stored: Stored, lineage: &LineageId, partition: Partition, value: i64) -> Transaction {
    Transaction::new(OffsetKey(stored, lineage.clone(), partition), value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: Offset) -> Checkpoints {
        Checkpoints::from([(0, Checkpoint { offset, last_record_at: Some(Timestamp::UNIX_EPOCH) })])
    }

    fn commit(table: &mut BTreeMap<String, i64>, txns: Vec<Transaction>) {
        table.extend(txns.into_iter().map(|txn| (txn.app_id, txn.version)));
    }

    #[test]
    fn a_time_is_dropped_when_an_older_release_has_moved_the_offset_alone() {
        let (mut table, lineage) = (BTreeMap::new(), LineageId::nth("t", 0));
        commit(&mut table, advancing(&lineage, &at(5)));
        assert_eq!(StoredOffsets(&table).checkpoints(&lineage, [0]), at(5));
        table.insert("spillway/t/0".into(), 9);
        assert_eq!(StoredOffsets(&table).checkpoint(&lineage, 0), Checkpoint { offset: 9, last_record_at: None });
    }

    #[test]
    fn a_fork_ends_a_lineage_and_divides_the_offsets_between_it_and_the_next() {
        let (mut table, [first, second]) = (BTreeMap::new(), [0, 1].map(|number| LineageId::nth("t", number)));
        commit(&mut table, advancing(&first, &at(10)));
        let fork = StoredOffsets(&table).forking("t", &at(6));
        commit(&mut table, fork);

        let offsets = StoredOffsets(&table);
        assert_eq!(offsets.lineage("t"), second);
        assert!(offsets.has_ended(&first) && !offsets.has_ended(&second));
        assert!(offsets.last_read_another(&first) && !offsets.last_read_another(&second));
        let spans = offsets.spans("t", &Offsets::from([(0, 8)]));
        let ranges: Vec<_> = spans.iter().map(|span| (&*span.lineage, span.ranges[&0].clone())).collect();
        assert_eq!(ranges, [("t", 0..6), ("t-1", 6..8)]);
        assert_eq!(offsets.all(), BTreeMap::from([(first, [(0, 10)].into()), (second, [(0, 6)].into())]));
    }
}
