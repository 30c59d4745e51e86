//! What operators watch a process through.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::time::Period;

sections! {
    Ops {
        /// Where to serve Prometheus `/metrics`, `/healthz` and `/readyz`.
        listen: Option<SocketAddr> = None,
        /// How often a worker that serves `/metrics` measures lag and the rest of `status`.
        status_every: Period = Period::seconds(15),
        /// Where to answer HAProxy's agent check with the share of `link_mbits` that this node is not using.
        agent_listen: Option<SocketAddr> = None,
        /// How many Mbit/s this node can send.
        link_mbits: NonZeroU32 = NonZeroU32::new(1000).expect("not zero"),
        /// `text`, or `json` for one object a line.
        log_format: LogFormat = LogFormat::Text,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}
