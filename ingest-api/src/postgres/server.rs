//! What all sessions of a node share.

use std::sync::Arc;
use std::time::Duration;

use tokio_rustls::TlsAcceptor;

use super::cancel::Cancellations;
use crate::backpressure::{MemoryBudget, Offloads};
use crate::limits::FairSlots;
use crate::sql::SqlRunner;

pub struct PostgresServer {
    pub runner: Arc<SqlRunner>,
    pub budget: MemoryBudget,
    pub offloads: Arc<Offloads>,
    pub tls: Option<TlsAcceptor>,
    pub slots: FairSlots,
    pub spare_slots: FairSlots,
    pub cancellations: Cancellations,
    pub drain_within: Duration,
}
