//! What a topic has been given of another log, whose partitions and offsets were different.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::stores::documents::Documents;
use crate::stores::index::{Collection, Index};
use crate::stores::log::{Checkpoint, Checkpoints, Offset, Offsets, Partition};
use crate::{StoreResult, check_format};

const DOCUMENTS: Documents<CarriedTopic> = Documents::new(Collection::System, CarriedTopic::PREFIX);
const FORMAT: u32 = 1;
/// Past this, every second one of the older half goes. A flow may then start a little earlier than it needs to.
const MAX_MARKS: usize = 64;

/// Every carried record before `target` came from before `source`, and all that was wanted from there has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub source: Offsets,
    pub target: Offsets,
}

impl Mark {
    /// Whether the other log has yet to be read as far as this offset.
    pub fn is_before(&self, partition: Partition, offset: Offset) -> bool {
        self.source.get(&partition).is_none_or(|&read| read < offset)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CarriedTopic {
    format: u32,
    /// The other log's incarnation.
    pub source: String,
    /// Oldest first, and at least one.
    pub marks: Vec<Mark>,
    /// When the last record that was carried from each partition was appended.
    pub last_times: BTreeMap<Partition, Timestamp>,
    /// For each table that has lost nothing, offsets before which it has every record.
    pub starts: BTreeMap<String, Offsets>,
    /// For each table whose last log went back under it, the offsets of that log from which it has seen no record.
    pub rewinds: BTreeMap<String, Offsets>,
    /// The id of the pause during which the last pass ran.
    pub pause: Option<String>,
}

impl CarriedTopic {
    /// Its document is named by this, and the incarnation that holds the carried records.
    pub const PREFIX: &str = "carried/";

    pub fn new(source: &str, first: Mark) -> Self {
        let (last_times, starts, rewinds) = Default::default();
        Self { format: FORMAT, source: source.into(), marks: vec![first], last_times, starts, rewinds, pause: None }
    }

    pub async fn load(index: &dyn Index, incarnation: &str) -> StoreResult<Option<Self>> {
        let found = DOCUMENTS.named(incarnation).get(index).await?.filter(|it| !it.marks.is_empty());
        found.iter().try_for_each(|it| check_format("the record of a carried topic", it.format, FORMAT))?;
        Ok(found)
    }

    pub async fn save(&self, index: &dyn Index, incarnation: &str) -> StoreResult<()> {
        let replace = |stored: &mut Option<Self>| StoreResult::Ok(stored.replace(self.clone()));
        DOCUMENTS.named(incarnation).update_if_any(index, replace).await.map(drop)
    }

    pub fn last_mark(&self) -> &Mark {
        self.marks.last().expect("there is at least one")
    }

    /// Passes over the other log's records before `start` that have not been carried yet.
    pub fn skip_to(&mut self, start: &Offsets) {
        let mut mark = self.last_mark().clone();
        for (&partition, &offset) in start {
            if mark.is_before(partition, offset) {
                mark.source.insert(partition, offset);
                self.last_times.remove(&partition);
            }
        }
        self.add_mark(mark);
    }

    pub fn add_mark(&mut self, mark: Mark) {
        if *self.last_mark() != mark {
            self.marks.push(mark);
        }
        if self.marks.len() > MAX_MARKS {
            let mut numbers = 0..;
            self.marks.retain(|_| numbers.next().is_some_and(|number| number % 2 == 0 || number > MAX_MARKS / 2));
        }
    }

    /// How far the other log has been read.
    pub fn checkpoints(&self) -> Checkpoints {
        let checkpoint = |(&partition, &offset)| {
            (partition, Checkpoint { offset, last_record_at: self.last_times.get(&partition).copied() })
        };
        self.last_mark().source.iter().map(checkpoint).collect()
    }

    /// The number of the last mark that a reader of the other log at `offsets` has passed.
    pub fn last_passed(&self, offsets: &Offsets) -> Option<usize> {
        let is_passed = |(partition, offset)| offsets.get(partition).is_some_and(|read| read >= offset);
        self.marks.iter().rposition(|mark| mark.source.iter().all(is_passed))
    }
}
