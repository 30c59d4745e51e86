//! A node's notice of its last seconds: which pastes it served most, and whether it lost events.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::StoreResult;
use crate::index::{Index, Shelf, to_document};
use crate::key::PasteId;

/// The node's own id follows.
pub const PREFIX: &str = "traffic/";
pub const PUBLISH_EVERY: Duration = Duration::from_secs(2);
const KEEP: Duration = Duration::from_secs(8);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub reads_a_second: Vec<(PasteId, f64)>,
    pub dropped_events: u64,
}

pub async fn publish(index: &dyn Index, node: u64, traffic: &Traffic) -> StoreResult<()> {
    index.put(Shelf::Notices, &format!("{PREFIX}{node:016x}"), &to_document(traffic), Some(KEEP)).await
}
