//! A broker that is cut off still takes itself for a leader, and its partitions end where the cut found them.

use futures::{StreamExt, stream};
use spillway_domain::stores::log::{Checkpoint, Log, Topic};

use crate::support::Deployment;

/// Each client asks brokers at random, and only about one in twelve stays with the stale one for long enough.
const CLIENTS: usize = 72;
const CLIENTS_AT_ONCE: usize = 12;

/// A worker that asks the site's broker, as one may while the cut heals, must not conclude that the log went back.
pub async fn stale_broker_shows_no_loss(log: &dyn Log, survivor: &Deployment, site: u8) {
    let state = log.describe(Topic::Events).await.unwrap();
    let read = state.ends().into_iter().map(|(partition, end)| (partition, Checkpoint::from(end))).collect();
    let misled = survivor.with("kafka.brokers", &survivor.settings().kafka.brokers[usize::from(site) - 1]);
    let ask = async |_| misled.stores().await.log.truncations(Topic::Events, &state.incarnation, &read).await;
    let answers: Vec<_> = stream::iter(0..CLIENTS).map(ask).buffer_unordered(CLIENTS_AT_ONCE).collect().await;
    assert!(answers.iter().flatten().all(|losses| losses.is_empty()), "{answers:?}");
    let refused = answers.iter().filter(|answer| answer.is_err()).count();
    println!("  of {CLIENTS} clients of the stale broker, {refused} got no answer and none saw a loss");
}
