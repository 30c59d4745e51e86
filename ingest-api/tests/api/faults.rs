//! The real stores, with each call counted and open to a fault. A call is named like `index.find`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_domain::pack::{Hour, PackName};
use spillway_domain::paste::{Head, PasteId, PasteKey};
use spillway_domain::stores::blobs::{Blobs, Object};
use spillway_domain::stores::index::entries::{Cursor, Entry, Page, Table};
use spillway_domain::stores::index::{Collection, Erasure, Index, ListEntry, Listing, PasteRow, PasteState, Ttl};
use spillway_domain::stores::log::{
    AppendError, Checkpoints, Consumer, Log, Offset, Offsets, Partition, Position, Record, SerialMark, Topic,
    TopicState,
};
use spillway_domain::{StoreError, StoreResult, Stores, UserName};
use tokio_util::sync::CancellationToken;

use crate::app::eventually;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The call fails and does nothing.
    Down,
    /// The call takes effect, and fails all the same.
    AnswerLost,
    /// The call takes effect, and its answer waits until the fault is cleared.
    AnswerHeld,
}

#[derive(Clone, Default)]
pub struct Faults(Arc<Mutex<HashMap<&'static str, Call>>>);

#[derive(Clone, Default)]
struct Call {
    made: usize,
    fault: Option<Fault>,
    cleared: CancellationToken,
}

impl Faults {
    pub fn around(&self, stores: &Stores) -> Stores {
        let faulty = Arc::new(Faulty { real: stores.clone(), faults: self.clone() });
        Stores { log: faulty.clone(), blobs: faulty.clone(), index: faulty, ..stores.clone() }
    }

    pub fn set(&self, call: &'static str, fault: Fault) {
        self.0.lock().entry(call).or_default().fault = Some(fault);
    }

    /// Spares later calls. Answers that are held stay held.
    pub fn clear(&self, call: &'static str) {
        self.0.lock().entry(call).or_default().fault = None;
    }

    pub fn clear_all(&self) {
        for call in self.0.lock().values_mut() {
            call.fault = None;
            std::mem::take(&mut call.cleared).cancel();
        }
    }

    pub fn calls(&self, call: &'static str) -> usize {
        self.0.lock().get(call).map_or(0, |call| call.made)
    }

    pub async fn wait_for_calls(&self, call: &'static str, count: usize) {
        eventually(&format!("{call} was called {count} times"), async || self.calls(call) >= count).await;
    }

    async fn pass<T>(&self, name: &'static str, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        let Call { fault, cleared, .. } = self.0.lock().entry(name).or_default().clone();
        let failure = StoreError::unavailable("the store", "no route to internal.example");
        let answer = if fault == Some(Fault::Down) { Err(failure.clone()) } else { call.await };
        self.0.lock().entry(name).or_default().made += 1;
        match fault {
            Some(Fault::AnswerLost) => return Err(failure),
            Some(Fault::AnswerHeld) => cleared.cancelled().await,
            _ => {}
        }
        answer
    }
}

struct Faulty {
    real: Stores,
    faults: Faults,
}

macro_rules! pass_on {
    ($store_trait:ident as $store:ident { $($call:ident($($name:ident: $type:ty),*) -> $answer:ty;)* } $($more:tt)*) => {
        #[async_trait]
        impl $store_trait for Faulty {
            $(async fn $call(&self, $($name: $type),*) -> StoreResult<$answer> {
                let name = concat!(stringify!($store), ".", stringify!($call));
                self.faults.pass(name, self.real.$store.$call($($name),*)).await
            })*
            $($more)*
        }
    };
}

pass_on! {
    Blobs as blobs {
        begin(pack: PackName) -> ();
        complete(pack: PackName, contents: Bytes) -> bool;
        read(object: Object, range: Range<u32>) -> Option<Bytes>;
        hours() -> Vec<Hour>;
        packs(hour: Hour) -> Vec<PackName>;
        tags(hour: Hour) -> Vec<(PackName, String)>;
        import(object: Object, contents: Bytes) -> ();
        erase(pack: PackName, keys: &HashSet<PasteKey>) -> ();
        clear(object: Object) -> ();
        serial_mark() -> PasteId;
        set_serial_mark(serial: PasteId) -> ();
        reclaim() -> ();
    }

    fn location(&self, object: Object) -> String {
        self.real.blobs.location(object)
    }
}

pass_on! {
    Index as index {
        insert(row: &PasteRow) -> ();
        record_places(rows: &[PasteRow]) -> ();
        head(key: PasteKey) -> Option<Head>;
        swap_head(key: PasteKey, old: Option<&Head>, new: &Head) -> bool;
        erase_first_revision(key: PasteKey) -> ();
        find(key: PasteKey) -> PasteState;
        created_at(key: PasteKey) -> Option<Timestamp>;
        keys(after: Option<PasteKey>, limit: usize) -> Vec<PasteKey>;
        remove(key: PasteKey, nonce: i64) -> bool;
        erase(key: PasteKey) -> ();
        record_accesses(accesses: &[(PasteKey, Timestamp)]) -> ();
        last_access(key: PasteKey) -> Option<Timestamp>;
        list(listing: &Listing, after: Option<ListEntry>, limit: usize) -> Vec<ListEntry>;
        queue_erasure(erasure: Erasure) -> ();
        due_erasures(until: Timestamp, after: Option<Erasure>, limit: usize) -> Vec<Erasure>;
        finish_erasure(erasure: Erasure) -> ();
        get(collection: Collection, name: &str) -> Option<String>;
        all(collection: Collection) -> Vec<(String, String)>;
        swap(collection: Collection, name: &str, old: Option<&str>, new: &str, ttl: Ttl) -> bool;
        delete(collection: Collection, name: &str, old: &str) -> bool;
        put(collection: Collection, name: &str, new: &str, ttl: Ttl) -> ();
        erase_user(name: &UserName) -> ();
        export(table: Table, after: Option<Cursor>) -> Page;
        import(entries: &[Entry]) -> ();
        discard(entries: &[Entry]) -> ();
        scrub() -> ();
        reclaim() -> ();
    }
}

pass_on! {
    Log as log {
        append(topic: Topic, payload: Bytes) -> Position;
        fetch(topic: Topic, position: Position) -> Option<Record>;
        read(topic: Topic, partition: Partition, range: Range<Offset>) -> Option<Vec<Record>>;
        describe(topic: Topic) -> TopicState;
        describe_agreed(topic: Topic) -> TopicState;
        check_appendable(topic: Topic) -> ();
        subscribe(topic: Topic, group: &str) -> Box<dyn Consumer>;
        committed(topic: Topic, group: &str) -> Checkpoints;
        trim(topic: Topic, below: &Offsets) -> ();
        own_retention(topic: Topic) -> Option<Duration>;
        serial_mark() -> Option<SerialMark>;
        set_serial_mark(serial: PasteId) -> ();
        reclaim() -> ();
    }

    async fn append_all(&self, topic: Topic, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        let mut in_doubt = false;
        let append = async {
            in_doubt = true;
            self.real.log.append_all(topic, payloads.clone()).await.map_err(|unappended| unappended.error)
        };
        let outcome = self.faults.pass("log.append_all", append).await;
        outcome.map_err(|error| AppendError { payloads, in_doubt, error })
    }
}
