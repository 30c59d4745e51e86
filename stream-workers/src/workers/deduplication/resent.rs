//! The events that a node sent again. Their first copies are too many to remember, so the log is searched for them.

use std::collections::HashMap;

use jiff::Timestamp;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{Position, Record};
use spillway_domain::time::Period;
use spillway_schemas::ServerEvent;

use super::partition::LogPartition;
use super::window::Slice;

/// How far the log's clock may be behind a node's. No copy is appended before its event occurs, so searches are short.
const CLOCK_MARGIN: Period = Period::seconds(5 * 60);

struct Resent {
    position: Position,
    /// A copy from before this time does not make the event a repeat.
    earliest: Timestamp,
}

pub async fn repeats(source: &LogPartition, records: &[&Record]) -> StoreResult<Vec<Position>> {
    let (mut wanted, mut last): (HashMap<&str, Vec<Resent>>, _) = Default::default();
    for &record in records {
        let Some(event) = ServerEvent::resent(&record.payload) else { continue };
        let occurred_at = Timestamp::from_microsecond(event.occurred_at).unwrap_or(Timestamp::MAX);
        let earliest = CLOCK_MARGIN.before(occurred_at).max(Slice::of(record.appended_at).window_start());
        wanted.entry(event.event_id).or_default().push(Resent { position: record.position, earliest });
        last = Some(record);
    }
    let Some((last, earliest)) = last.zip(wanted.values().flatten().map(|resent| resent.earliest).min()) else {
        return Ok(Vec::new());
    };
    let LogPartition { log, topic, partition, .. } = source;
    let start = log.end_of_older(*topic, *partition, source.held_before(last).await?, earliest).await?;
    let (mut scan, mut repeats) = (log.scan(*topic, *partition, start..last.position.offset), Vec::new());
    while let Some(records) = scan.next().await? {
        for record in records {
            let Some(copies) = ServerEvent::of(&record.payload).and_then(|it| wanted.get_mut(it.event_id)) else {
                continue;
            };
            let is_later = |copy: &mut Resent| copy.position > record.position && copy.earliest <= record.appended_at;
            repeats.extend(copies.extract_if(.., is_later).map(|copy| copy.position));
        }
    }
    Ok(repeats)
}
