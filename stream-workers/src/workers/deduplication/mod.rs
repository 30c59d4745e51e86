//! Deduplication: says which records repeat an earlier one, so that a retry is dropped and lands in no table.
//!
//! All copies of a record go to one partition, and the answer depends on that partition's records alone. So flows,
//! workers and replays agree without storing anything: what one process holds here only saves it reading the log again.

mod candidate;
mod partition;
mod resent;
mod tracker;
pub mod trimming;
mod window;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use spillway_domain::StoreResult;
use spillway_domain::stores::log::{
    Checkpoint, Checkpoints, Log, Offset, Partition, Position, Record, Topic, TopicState,
};
use tokio::sync::Mutex;

use self::candidate::needs_window;
use self::partition::LogPartition;
use self::tracker::{Repeats, Tracker};
use self::window::Slice;

/// How far a flow that is behind looks ahead in one turn. Each turn first reads a whole window.
const CATCH_UP_SLICES: i64 = 16;

/// The windows of one process, which all its flows share.
pub struct Windows {
    /// `flows.deduplication_ids`.
    max_ids: usize,
    /// For each partition, the window of the flow that is furthest ahead.
    leading: Mutex<BTreeMap<(Topic, Partition), SharedTracker>>,
    /// Flows that are behind the leading windows take turns with one further window.
    catching_up: Mutex<()>,
}

impl Windows {
    pub fn new(max_ids: usize) -> Self {
        Self { max_ids, leading: Mutex::default(), catching_up: Mutex::default() }
    }
}

pub type RepeatSet = HashSet<Position>;
type SharedTracker = Arc<Mutex<Option<Tracker>>>;

/// One reader's view of the windows. The reader must pass in every record from its start, in order.
pub struct Deduplicator {
    windows: Arc<Windows>,
    partitions: BTreeMap<Partition, PartitionReader>,
}

impl Deduplicator {
    pub async fn resume(
        windows: &Arc<Windows>,
        log: &Arc<dyn Log>,
        topic: Topic,
        state: &TopicState,
        start: &Checkpoints,
    ) -> StoreResult<Self> {
        let (windows, mut partitions) = (windows.clone(), BTreeMap::new());
        for (&partition, &read) in start.iter().filter(|_| matches!(topic, Topic::Events | Topic::Logs)) {
            let capacity = windows.max_ids.div_ceil(state.held.len().max(1));
            let (log, incarnation) = (log.clone(), state.incarnation.clone());
            let source = LogPartition { log, topic, incarnation, partition, capacity };
            let leading = windows.leading.lock().await.entry((topic, partition)).or_default().clone();
            let mut tracker = leading.lock().await;
            if let Some(kept) = &*tracker
                && !kept.is_true_to(&source).await?
            {
                *tracker = None;
            }
            drop(tracker);
            partitions.insert(partition, PartitionReader { source, read, leading, own: None });
        }
        Ok(Self { windows, partitions })
    }

    /// The positions of the repeats among `records`.
    pub async fn repeats(&mut self, records: &[Record]) -> StoreResult<RepeatSet> {
        let mut repeats = HashSet::new();
        for (&partition, reader) in &mut self.partitions {
            let records: Vec<&Record> = records.iter().filter(|it| it.position.partition == partition).collect();
            let Some(last) = records.last() else { continue };
            repeats.extend(reader.repeats(&records, &self.windows).await?);
            repeats.extend(resent::repeats(&reader.source, &records).await?);
            reader.read = Checkpoint::after(last);
        }
        Ok(repeats)
    }
}

struct PartitionReader {
    source: LogPartition,
    read: Checkpoint,
    leading: SharedTracker,
    /// The repeats that this reader has worked out for itself, while it is behind the leading window.
    own: Option<Repeats>,
}

impl PartitionReader {
    /// `records` is not empty.
    async fn repeats(&mut self, records: &[&Record], windows: &Windows) -> StoreResult<Vec<Position>> {
        self.own.take_if(|own| !own.covers(records));
        if let Some(own) = &self.own {
            return Ok(own.among(records));
        }
        let (first, mut leading) = (records[0], self.leading.lock().await);
        leading.take_if(|tracker| !tracker.agrees_with(&self.source, self.read, records));

        // No window is built until some record needs one.
        if !records.iter().copied().any(needs_window) {
            leading.iter_mut().filter(|tracker| tracker.has_read(self.read)).for_each(|it| it.follow(records));
            return Ok(Vec::new());
        }
        let known_from = leading.as_ref().and_then(Tracker::known_from);
        if let Some(known_from) = known_from.filter(|&known_from| first.position.offset < known_from) {
            drop(leading);
            let _turn = windows.catching_up.lock().await;
            return Ok(self.own.insert(catch_up(&self.source, records, known_from).await?).among(records));
        }
        let tracker = match &mut *leading {
            Some(tracker) if known_from.is_some() && tracker.has_read(self.read) => tracker,
            other => {
                let start = self.source.window_start(first).await?;
                other.take_if(|tracker| !tracker.leads_to(start, first));
                let tracker = other.get_or_insert_with(|| Tracker::new(&self.source, start, first));
                tracker.read_up_to(&self.source, first).await?;
                tracker
            }
        };
        tracker.follow(records);
        Ok(tracker.repeats.among(records))
    }
}

/// The repeats among `records` and some way past them, but no further than `until`.
async fn catch_up(source: &LogPartition, records: &[&Record], until: Offset) -> StoreResult<Repeats> {
    let first = records[0];
    let mut tracker = Tracker::new(source, source.window_start(first).await?, first);
    tracker.read_up_to(source, first).await?;
    tracker.forget_before(first.position.offset);
    tracker.follow(records);
    let mut ahead = source.log.scan(source.topic, source.partition, tracker.next_offset()..until);
    while tracker.repeats.has_room_for_a_read()
        && let Some(records) = ahead.next().await?
    {
        tracker.follow(&records);
        if Slice::of(records[0].appended_at).distance(Slice::of(first.appended_at)) >= CATCH_UP_SLICES {
            break;
        }
    }
    Ok(tracker.repeats)
}
