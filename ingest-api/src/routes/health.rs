//! `GET /healthz` and `GET /readyz`

use std::time::Duration;

use actix_web::web::Data;
use spillway_domain::StoreResult;
use spillway_domain::install::Install;
use spillway_domain::log::Topic;

use crate::NodeRole;
use crate::node::Node;
use crate::problem::Problem;

/// A load balancer wants a prompt no.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

pub async fn live() -> &'static str {
    "ok\n"
}

/// A node that serves reads stays ready without the log, or an outage of uploads would take the reads with it.
pub async fn ready(node: Data<Node>) -> Result<&'static str, Problem> {
    probe("the index", Install::load(&*node.stores.index)).await?;
    if node.role == NodeRole::Write {
        probe("the log", node.stores.log.describe(Topic::Pastes)).await?;
    }
    Ok("ready\n")
}

async fn probe<T>(store: &str, call: impl Future<Output = StoreResult<T>>) -> Result<T, Problem> {
    let answer = tokio::time::timeout(ANSWER_WITHIN, call).await;
    Ok(answer.map_err(|_| Problem::unavailable(format!("{store} does not answer")))??)
}
