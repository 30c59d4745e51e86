//! A trim keeps the window before the first record that may yet be read, or a repeat there would pass for a first copy.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::{Log, Offset, Offsets, Partition, Position, Topic, TopicState};
use spillway_domain::time::{self, Period};
use spillway_domain::{StoreResult, Stores, check_format};
use spillway_schemas::Identity;

use super::window::{LONGEST_WINDOW, Slice};

const MARGINS: Documents<Margins> = Documents::new(Collection::System, "trimmed/");
const FORMAT: u32 = 1;

/// In each partition, the records that the last trim kept only as the deduplication window of later records.
#[derive(Default, Serialize, Deserialize)]
struct Margins {
    format: u32,
    #[serde(default)]
    incarnation: String,
    #[serde(default)]
    partitions: BTreeMap<Partition, Range<Offset>>,
}

impl Margins {
    fn check_format(&self) -> StoreResult<()> {
        check_format("the record of the log's last trim", self.format, FORMAT)
    }
}

/// Where to trim so that a reader can start at `wanted`. The margins are recorded for [`earliest_starts`].
pub async fn leave_windows(
    stores: &Stores,
    topic: Topic,
    state: &TopicState,
    wanted: &Offsets,
    retention: Period,
) -> StoreResult<Offsets> {
    let (log, mut margins) = (&*stores.log, BTreeMap::new());
    for (&partition, &end) in wanted.iter().filter(|(partition, end)| **end > state.held[partition].start) {
        let held_from = state.held[&partition].start;
        let mut start = window_before(log, topic, partition, held_from..end).await?;
        if retention.0 < LONGEST_WINDOW {
            // So short a retention means that disk is scarce, so only records with an id stay past the retention.
            let mut scan = log.scan(topic, partition, start..end);
            start = end;
            while start == end
                && let Some(records) = scan.next().await?
            {
                start =
                    records.iter().find(|it| Identity::of(&it.payload).is_some()).map_or(end, |it| it.position.offset);
            }
        }
        margins.extend((start > held_from).then_some((partition, start..end)));
    }
    if !margins.is_empty() {
        let record = |stored: &mut Margins| {
            stored.check_format()?;
            if stored.incarnation != state.incarnation {
                *stored = Margins { format: FORMAT, incarnation: state.incarnation.clone(), ..Margins::default() };
            }
            stored.partitions.extend(margins.clone());
            StoreResult::Ok(())
        };
        MARGINS.named(topic).update(&*stores.index, record).await?;
    }
    Ok(margins.into_iter().map(|(partition, margin)| (partition, margin.start)).collect())
}

/// Where in `earlier` the window of the next record starts. That record may be yet to come.
pub async fn window_before(
    log: &(dyn Log + 'static),
    topic: Topic,
    partition: Partition,
    earlier: Range<Offset>,
) -> StoreResult<Offset> {
    let (next, now) = (log.fetch(topic, Position { partition, offset: earlier.end }).await?, time::now());
    let next_at = next.map_or(now, |next| next.appended_at.min(now));
    log.end_of_older(topic, partition, earlier, Slice::of(next_at).window_start()).await
}

/// In each partition, the first record that still has its window. A replay or a new flow starts there.
pub async fn earliest_starts(stores: &Stores, topic: Topic, state: &TopicState) -> StoreResult<Offsets> {
    let margins = MARGINS.named(topic).get(&*stores.index).await?.unwrap_or_default();
    margins.check_format()?;
    let start = |(&partition, held): (&Partition, &Range<Offset>)| {
        // A margin applies only to the log that was trimmed, which starts before the margin if the trim did not finish.
        let applies = |margin: &&Range<Offset>| {
            margins.incarnation == state.incarnation && (1..=margin.end).contains(&held.start) && margin.end <= held.end
        };
        (partition, margins.partitions.get(&partition).filter(applies).map_or(held.start, |margin| margin.end))
    };
    Ok(state.held.iter().map(start).collect())
}
