//! HAProxy's agent check, for balancing by least bandwidth: a node's weight is the share of its link that is free.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{io, net};

use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// Longer than the time between checks, or traffic would swing from one node to another and back.
const SMOOTH_OVER: Duration = Duration::from_secs(3);
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

pub async fn serve(listener: &net::TcpListener, sent: &AtomicU64, link_mbits: NonZeroU32) -> io::Result<Infallible> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener.try_clone()?)?;
    let mut meter = Meter { sampled: Instant::now(), sent_bytes: 0, mbits: 0.0 };
    let mut samples = interval(SAMPLE_EVERY);
    samples.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = samples.tick() => meter.sample(sent.load(Ordering::Relaxed)),
            check = listener.accept() => {
                let line = format!("{}%\n", meter.free_percent(link_mbits));
                let answer = async { timeout(ANSWER_WITHIN, check?.0.write_all(line.as_bytes())).await? };
                if let Err(error) = answer.await {
                    // HAProxy keeps the last weight. Out of descriptors, `accept` would fail again at once.
                    tracing::warn!("an agent check went unanswered: {error}");
                    sleep(SAMPLE_EVERY).await;
                }
            }
        }
    }
}

/// Outgoing Mbit/s, as an exponential moving average.
struct Meter {
    sampled: Instant,
    sent_bytes: u64,
    mbits: f64,
}

impl Meter {
    fn sample(&mut self, sent_bytes: u64) {
        let elapsed = self.sampled.elapsed().max(Duration::from_millis(1));
        let latest = sent_bytes.saturating_sub(self.sent_bytes) as f64 * 8.0 / 1e6 / elapsed.as_secs_f64();
        let kept = (-elapsed.div_duration_f64(SMOOTH_OVER)).exp();
        *self = Self { sampled: Instant::now(), sent_bytes, mbits: kept * self.mbits + (1.0 - kept) * latest };
    }

    /// Never 0, which drains a node: when every link is full, the nodes must still share the requests.
    fn free_percent(&self, link_mbits: NonZeroU32) -> f64 {
        (100.0 * (1.0 - self.mbits / f64::from(link_mbits.get()))).round().max(1.0)
    }
}
