//! `GET /healthz` and `GET /readyz`

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actix_web::web::Data;
use spillway_domain::lifecycle::KeyService;
use spillway_domain::stores::INSTALL;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreResult, Stores};
use tokio::sync::OnceCell;

use crate::http::{HttpResult, NodeRole, Problem};

/// The timeout of a readiness check: a load balancer needs a failure promptly.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

pub struct Readiness {
    pub role: NodeRole,
    pub stores: Stores,
    /// Set once the node has been told to stop.
    pub is_draining: AtomicBool,
    keys: KeyService,
    /// The first lease asks more of the stores than the probes do, and a store that has just started is slow at it.
    first_lease: OnceCell<()>,
}

impl Readiness {
    pub fn new(role: NodeRole, stores: &Stores, keys: KeyService) -> Self {
        Self { role, stores: stores.clone(), is_draining: false.into(), keys, first_lease: OnceCell::new() }
    }
}

/// Ask whether the process lives
#[utoipa::path(get, path = "/healthz", tag = "node", responses((status = 200, description = "It does", body = String)))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Ask whether this node can do its role's work
///
/// A node that serves reads stays ready without the log, or an outage of uploads would take the reads with it.
#[utoipa::path(get, path = "/readyz", tag = "node",
    responses(
        (status = 200, description = "It can", body = String),
        (status = 503, description = "A store that it needs is down, or it is about to stop", body = String),
    ))]
pub async fn ready(readiness: Data<Readiness>) -> HttpResult<&'static str> {
    if readiness.is_draining.load(Relaxed) {
        return Err(Problem::unavailable("this node is draining"));
    }
    probe("the index", INSTALL.get(&*readiness.stores.index)).await?;
    if readiness.role == NodeRole::Write {
        probe("the log", readiness.stores.log.check_appendable(Topic::Pastes)).await?;
        probe("the key service", readiness.first_lease.get_or_try_init(|| readiness.keys.lease_ahead())).await?;
    }
    Ok("ready\n")
}

async fn probe<T>(store: &str, call: impl Future<Output = StoreResult<T>>) -> HttpResult<T> {
    let answer = tokio::time::timeout(ANSWER_WITHIN, call).await;
    Ok(answer.map_err(|_| Problem::unavailable(format!("{store} does not answer")))??)
}
