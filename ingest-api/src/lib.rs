//! Spillway's HTTP API. `routes/` is the route table; `write/`, `read/`, `list/`, `batch/`, `accounts/` and `abuse/`
//! do the routes' work, for whom `callers/` names and within `limits/`, and `events/` reports what was served. A node
//! keeps nothing that another needs, and knows the stores only by their traits: no backend, no worker and no lake.

mod abuse;
mod accounts;
mod backlog;
mod batch;
mod body;
mod budget;
mod callers;
mod events;
mod idempotency;
mod json;
mod limits;
mod links;
mod list;
mod node;
mod offload;
mod pages;
mod problem;
mod read;
mod remove;
mod routes;
mod server;
mod stats;
mod write;

use std::io;
use std::net::TcpListener;
use std::sync::atomic::Ordering;

use actix_web::web::Data;
use spillway_domain::Stores;
use spillway_domain::services::Services;
use spillway_domain::settings::Settings;
use tokio_util::sync::CancellationToken;

pub use crate::budget::Class;
pub use crate::links::reachable;
use crate::node::Node;

/// Which requests a node takes, and what it needs in order to be ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeRole {
    /// Serves reads, which includes burning pastes. Any other write gets 405.
    Read,
    /// Serves everything, and is ready only while the log answers.
    Write,
    /// Serves everything, and stays ready for reads while the log is down.
    All,
}

/// Serves until `stop`, and for `api.drain_notice` more while `/readyz` fails. Then it finishes the requests in flight
/// and appends its buffered events, all within `drain_within`. It needs a multi-threaded tokio runtime, and handles no
/// signals.
pub async fn serve(
    listener: TcpListener,
    role: NodeRole,
    stores: Stores,
    services: Services,
    settings: &Settings,
    stop: CancellationToken,
) -> io::Result<()> {
    let node = Data::new(Node::new(role, stores, services, settings, listener.local_addr()?)?);
    let drain = settings.drain_within.0;
    // The last quarter of the drain is kept for the events of the last requests.
    let server = server::start(listener, node.clone(), &settings.api, drain - drain / 4)?;
    let (closing, served) = (CancellationToken::new(), CancellationToken::new());

    let giving_notice = served.run_until_cancelled(async {
        stop.cancelled().await;
        node.is_draining.store(true, Ordering::Relaxed);
        if let Some(notice) = settings.api.drain_notice {
            tokio::time::sleep(notice.0).await;
        }
        closing.cancel();
    });
    let serving = async {
        let outcome = server.run_until(&closing).await;
        served.cancel();
        outcome
    };
    let sending = events::send(&node.events, &node.stores, settings, async {
        served.run_until_cancelled(closing.cancelled()).await;
        tokio::time::sleep(drain).await;
    });
    let tidying = async {
        served.run_until_cancelled(node.reader.keep_tidy()).await;
        node.events.close();
    };
    let measuring = served.run_until_cancelled(async {
        if role != NodeRole::Read {
            node.backlogs.keep_measuring(&*node.stores.log).await;
        }
    });
    let publishing = served.run_until_cancelled(async {
        let index = &*node.stores.index;
        tokio::join!(node.untrusted_proxy.keep_publishing(index), node.events.traffic.keep_publishing(index))
    });
    tokio::join!(serving, giving_notice, sending, tidying, measuring, publishing).0
}
