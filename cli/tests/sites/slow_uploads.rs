//! Uploads that are half sent when a site vanishes. The balancer must end those that it was passing there.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use reqwest::{Body, Method};
use tokio::time::{Instant, sleep_until};

use crate::support::{Client, Reply};

/// The balancer takes the sites in turn, so each gets some.
const UPLOADS: usize = 9;
/// The halves are sent this long before the fault, and after it.
const MARGIN: Duration = Duration::from_secs(1);

/// Returns how long after the fault the last one had its reply, of whatever kind.
pub async fn upload_across(balancer: &Client, fault_at: Instant, patience: Duration) -> Duration {
    let upload = |_| {
        let halves = stream::iter([fault_at - MARGIN, fault_at + MARGIN]).then(async |at| {
            sleep_until(at).await;
            Ok::<_, Infallible>("half of a slow upload\n")
        });
        Reply::to(balancer.request(Method::POST, "/api/v1/pastes").body(Body::wrap_stream(halves)).timeout(patience))
    };
    sleep_until(fault_at - MARGIN).await;
    join_all((0..UPLOADS).map(upload)).await;
    fault_at.elapsed()
}
