//! Tells the operator what the lake would only show later: the pastes that are hot now, and events that were dropped.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::HashMap;
use parking_lot::Mutex;
use spillway_domain::notices::traffic::{PUBLISH_EVERY, TRAFFIC, TTL, Traffic};
use spillway_domain::paste::PasteId;
use spillway_domain::stores::index::Index;
use tokio::time::{Instant, sleep};

/// How many publishing intervals a notice covers: ten seconds in all.
const INTERVALS_KEPT: usize = 5;
/// How many pastes one interval counts. A paste that is hot is among the first to be read.
const MAX_PASTES_COUNTED: usize = 50_000;
const HOTTEST_KEPT: usize = 20;

#[derive(Default)]
pub struct TrafficMeter(Mutex<Interval>);

#[derive(Default)]
struct Interval {
    reads: HashMap<PasteId, u64>,
    dropped_events: u64,
}

impl TrafficMeter {
    pub fn count_reads(&self, pastes: impl Iterator<Item = PasteId>) {
        let reads = &mut self.0.lock().reads;
        for paste in pastes {
            if reads.len() < MAX_PASTES_COUNTED || reads.contains_key(&paste) {
                *reads.entry(paste).or_default() += 1;
            }
        }
    }

    pub fn count_dropped(&self, events: usize) {
        metrics::counter!("spillway_events_dropped_total").increment(events as u64);
        self.0.lock().dropped_events += events as u64;
    }

    pub async fn keep_publishing(&self, index: &dyn Index) {
        let (node, mut recent, mut begun) = (rand::random::<u64>(), VecDeque::new(), Instant::now());
        loop {
            sleep(PUBLISH_EVERY).await;
            let Interval { reads, dropped_events } = std::mem::take(&mut *self.0.lock());
            if dropped_events > 0 {
                tracing::warn!(dropped_events, "events were dropped, since `api.event_buffer_bytes` is full");
            }
            recent.truncate(INTERVALS_KEPT - 1);
            let interval = Interval { reads: hottest(reads).collect(), dropped_events };
            recent.push_front((std::mem::replace(&mut begun, Instant::now()), interval));
            let traffic = sum_up(&recent);
            if traffic != Traffic::default()
                && let Err(error) = TRAFFIC.named(format!("{node:016x}")).put(index, Some(&traffic), TTL).await
            {
                tracing::debug!(%error, "cannot say which pastes are hot");
            }
        }
    }
}

/// `recent` has each interval with its start, newest first. A paste's rate counts from the first interval that read it.
fn sum_up(recent: &VecDeque<(Instant, Interval)>) -> Traffic {
    let (mut reads, mut since) = (HashMap::default(), HashMap::default());
    for (begun, interval) in recent {
        for (&paste, count) in &interval.reads {
            *reads.entry(paste).or_default() += count;
            since.insert(paste, begun);
        }
    }
    let rate = |(paste, count): (PasteId, u64)| (paste, count as f64 / since[&paste].elapsed().as_secs_f64());
    let dropped_events = recent.iter().map(|(_, interval)| interval.dropped_events).sum();
    Traffic { reads_a_second: hottest(reads).map(rate).collect(), dropped_events }
}

fn hottest(reads: HashMap<PasteId, u64>) -> impl Iterator<Item = (PasteId, u64)> {
    let mut reads = Vec::from_iter(reads);
    reads.sort_unstable_by_key(|&(_, count)| Reverse(count));
    reads.into_iter().take(HOTTEST_KEPT)
}
