//! Relays the `delete` events that nodes left in the outbox. A node may have appended one just before it died, so an
//! event is sent only once the lake has all that the log held by then, and still lacks the event.

use std::collections::HashSet;
use std::time::Duration;

use arrow::array::AsArray;
use futures::TryStreamExt;
use spillway_analytics::{Lake, LakeResult, sql};
use spillway_domain::lifecycle::outbox::{PendingEvent, SETTLED_AFTER};
use spillway_domain::stores::index::Erasure;
use spillway_domain::stores::log::Topic;
use spillway_domain::{Stores, time};

use crate::coordination::Lease;
use crate::workers::lag::stored_until;

const LEASE_TERM: Duration = Duration::from_secs(10);

pub async fn relay(stores: &Stores, lake: &Lake, entries: &[Erasure]) -> LakeResult<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let Some(lease) = Lease::take(&stores.index, "outbox", LEASE_TERM).await? else { return Ok(()) };
    lease.during(relay_settled(stores, lake, entries)).await?
}

async fn relay_settled(stores: &Stores, lake: &Lake, entries: &[Erasure]) -> LakeResult<()> {
    let mut settled = Vec::new();
    let stored_until = stored_until(stores, lake, Topic::Events).await?;
    for &entry in entries {
        // An event that is dated in the future was written by a clock that has since been put right.
        let is_settled = |event: &PendingEvent| {
            event.attempted_at + SETTLED_AFTER < stored_until || event.attempted_at > time::now() + SETTLED_AFTER
        };
        settled.extend(PendingEvent::find(&*stores.index, entry).await?.filter(is_settled).map(|it| (entry.key, it)));
    }
    if settled.is_empty() {
        return Ok(());
    }
    let ids: Vec<String> = settled.iter().map(|(_, event)| event.event_id.clone()).collect();
    let landed = landed(lake, &ids).await?;
    for (key, event) in settled {
        // The paste is gone, so `remove` only checks that this event's nonce is the one that removed the paste.
        if !landed.contains(&event.event_id) && stores.index.remove(key, event.nonce).await? {
            event.retry(stores).await?;
        } else {
            event.discard(&*stores.index).await?;
        }
    }
    Ok(())
}

async fn landed(lake: &Lake, ids: &[String]) -> LakeResult<HashSet<String>> {
    let ids: Vec<_> = ids.iter().map(|id| format!("'{}'", id.replace('\'', "''"))).collect();
    let select = "SELECT arrow_cast(event_id, 'Utf8') AS id FROM events WHERE kind = 'delete'";
    let sql = format!("{select} AND event_id IN ({})", ids.join(", "));
    let (mut results, mut landed) = (sql::query(lake, &sql).await?, HashSet::new());
    while let Some(rows) = results.try_next().await? {
        landed.extend(rows["id"].as_string::<i32>().iter().flatten().map(str::to_owned));
    }
    Ok(landed)
}
