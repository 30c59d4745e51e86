//! The outbox: a `delete` event waits in the index from before its removal until it is in the log.
//!
//! The node that deletes appends the event itself. If the node crashes, or the log is down, the sweeper finds the event
//! when it reaches the paste in the queue of erasures, and relays it.

use std::convert::identity;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_schemas::{EventRecord, mark_resent};
use tokio::time::timeout;

use super::removal::Removal;
use crate::runtime::failpoint::Failpoint;
use crate::stores::documents::Documents;
use crate::stores::index::{Collection, Erasure, Index, PasteRow};
use crate::stores::log::{Log, Topic};
use crate::{Cause, StoreError, StoreResult, Stores, check_format, time};

const OUTBOX: Documents<PendingEvent> = Documents::new(Collection::Outbox, "");
const FORMAT: u32 = 1;
/// Only an entry whose removal was never queued is left for this long.
const TTL: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// An append begins within this long of `attempted_at`, and a reply waits no longer for it.
const APPEND_WITHIN: Duration = Duration::from_secs(2);
/// After this long, an append is in the log, or its producer has given up. If it lands even so, it is dropped as a repeat.
pub const SETTLED_AFTER: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PendingEvent {
    format: u32,
    name: String,
    pub event_id: String,
    /// The event's record, in Base64.
    record: String,
    /// The event happened only if the paste's removal holds this nonce.
    pub nonce: i64,
    pub attempted_at: Timestamp,
}

/// As [`super::remove`]; and if this call is the one that removes the paste, `event` reaches the log.
pub async fn delete(Stores { index, log, .. }: &Stores, row: &PasteRow, event: EventRecord<'_>) -> StoreResult<bool> {
    let removal = Removal::of(row);
    let pending = PendingEvent {
        format: FORMAT,
        name: name_of(removal.erasure),
        event_id: event.event_id.to_owned(),
        record: BASE64_STANDARD.encode(event.encode()),
        nonce: removal.nonce,
        attempted_at: removal.erasure.due,
    };
    pending.save(&**index).await?;
    let won = removal.carry_out(&**index).await?;
    // If a step fails from here on, the sweeper finishes the work.
    if !won || pending.append(&**log, identity).await.is_ok() {
        pending.discard(&**index).await.ok();
    }
    Ok(won)
}

impl PendingEvent {
    pub async fn find(index: &dyn Index, erasure: Erasure) -> StoreResult<Option<Self>> {
        let found = OUTBOX.named(name_of(erasure)).get(index).await?;
        found.iter().try_for_each(|pending| check_format("an event in the outbox", pending.format, FORMAT))?;
        Ok(found)
    }

    /// Appends the event again. The caller must know that the event is not in the log.
    pub async fn retry(mut self, stores: &Stores) -> StoreResult<()> {
        self.attempted_at = time::now();
        self.save(&*stores.index).await?;
        self.append(&*stores.log, mark_resent).await?;
        self.discard(&*stores.index).await
    }

    pub async fn discard(&self, index: &dyn Index) -> StoreResult<()> {
        OUTBOX.named(&self.name).put(index, None, Duration::from_secs(1)).await
    }

    async fn save(&self, index: &dyn Index) -> StoreResult<()> {
        OUTBOX.named(&self.name).put(index, Some(self), TTL).await
    }

    async fn append(&self, log: &dyn Log, mark: fn(Bytes) -> Bytes) -> StoreResult<()> {
        let late = || StoreError::unavailable("the log", "it did not take a `delete` event in time");
        if time::now().duration_since(self.attempted_at).unsigned_abs() > APPEND_WITHIN {
            return Err(late());
        }
        let record = BASE64_STANDARD.decode(&self.record);
        let record =
            record.map_err(|error| StoreError::refused(Cause::within("the outbox has a damaged event", error)))?;
        timeout(APPEND_WITHIN, log.append(Topic::Events, mark(record.into()))).await.map_err(|_| late())??;
        Failpoint::RemoveEventAppended.reach();
        Ok(())
    }
}

fn name_of(erasure: Erasure) -> String {
    format!("{}/{}", erasure.key, erasure.due.as_microsecond())
}
