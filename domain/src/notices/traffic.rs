//! A node's notice of its last seconds: which pastes it served most, and whether it lost events.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::paste::PasteId;
use crate::stores::documents::Documents;
use crate::stores::index::Collection;

/// Named by the node's own id.
pub const TRAFFIC: Documents<Traffic> = Documents::new(Collection::Notices, "traffic/");
pub const PUBLISH_EVERY: Duration = Duration::from_secs(2);
pub const TTL: Duration = Duration::from_secs(8);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub reads_a_second: Vec<(PasteId, f64)>,
    pub dropped_events: u64,
}
