//! `status` as gauges. The gauges describe the whole pipeline, so every worker exports the same set.

use std::time::Duration;

use anyhow::Context;
use metrics::{Label, counter, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use spillway_domain::services::pipeline::{ConsumerState, ConsumerStatus, Status, StoreState, StoreStatus};
use spillway_stream_workers::control::status::StatusMonitor;

use tokio::time::timeout;

use super::logs::with_causes;

/// Longer than a store that is down takes to fail, so that the other stores' figures still come through.
const MEASURE_WITHIN: Duration = Duration::from_secs(60);
/// Reads a second. Below this rate the hottest pastes change all the time, and each would leave a series behind.
const WORTH_A_SERIES: f64 = 10.0;

/// Rendered afresh each time, so that a removed flow, or a figure that is unknown, leaves no stale series.
pub async fn measure(monitor: &StatusMonitor) -> String {
    let status = async { anyhow::Ok(timeout(MEASURE_WITHIN, monitor.status()).await.context("it hangs")??) }.await;
    let status = status.inspect_err(|error| tracing::warn!("cannot measure the pipeline: {}", with_causes(error))).ok();
    status.iter().flat_map(|status| &status.consumers).for_each(start_counters_at_zero);

    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        let answers = |store: &StoreStatus| matches!(store.state, StoreState::Up | StoreState::Damaged);
        let is_whole = status.as_ref().is_some_and(|status| status.stores.iter().all(answers));
        set("spillway_status_up", "1 if every store answered the last measurement.", &[], is_whole);
        status.iter().for_each(export);
    });
    recorder.handle().render()
}

fn start_counters_at_zero(consumer: &ConsumerStatus) {
    counter!("spillway_consumer_pauses_total", "consumer" => consumer.name.clone()).increment(0);
    if consumer.tuning.is_some() {
        counter!("spillway_rejects_total", "flow" => consumer.name.clone()).increment(0);
        counter!("spillway_repeats_total", "flow" => consumer.name.clone()).increment(0);
    }
}

fn export(status: &Status) {
    let overdue = status.overdue_erasures as f64;
    set("spillway_erasures_overdue", "Gone pastes that a store may still hold after erase_within.", &[], overdue);
    set("spillway_problems", "Things on which status says that someone must act.", &[], status.problems.len() as f64);
    for store in &status.stores {
        let of = &[Label::new("store", store.name.name())];
        let is_up = store.state == StoreState::Up;
        set("spillway_store_up", "1 if it answers every process, and is not damaged.", of, is_up);
    }
    for paste in status.hottest.iter().filter(|paste| paste.reads_per_second >= WORTH_A_SERIES) {
        let of = &[Label::new("paste_id", paste.paste_id.to_string())];
        let help = "Reads of one of the hottest pastes, on all nodes.";
        set("spillway_hot_paste_reads_per_second", help, of, paste.reads_per_second);
    }
    status.consumers.iter().for_each(export_consumer);
}

fn export_consumer(it: &ConsumerStatus) {
    let of = &[Label::new("consumer", it.name.clone()), Label::new("topic", it.topic.to_string())];
    let flag = |name, help, state| set(name, help, of, it.state == state);
    flag("spillway_consumer_failed", "1 if it has stopped and needs an operator.", ConsumerState::Failed);
    flag("spillway_consumer_stalled", "1 if it has no worker, or stores none of its backlog.", ConsumerState::Stalled);
    flag("spillway_consumer_paused", "1 if an operator has paused it.", ConsumerState::Paused);
    set("spillway_consumer_workers", "Workers that run it.", of, it.workers as f64);
    set("spillway_consumer_queue_bytes", "Bytes in its queues, on all workers.", of, it.queue_bytes as f64);
    set("spillway_consumer_queue_fill_ratio", "Its fullest queue, where 1 is the limit.", of, it.queue_fill);
    if let Some(fill) = it.unread_fill {
        set("spillway_consumer_unread_fill_ratio", "Its backlog's size, where 1 is log.max_unread.", of, fill);
    }
    if let (Some(records), Some(seconds)) = (it.lag, it.lag_seconds) {
        set("spillway_consumer_lag_records", "Records in the log that it has yet to store.", of, records as f64);
        set("spillway_consumer_lag_seconds", "The age of the oldest record that it has yet to store.", of, seconds);
    }
}

fn set(name: &'static str, help: &'static str, labels: &[Label], value: impl Into<f64>) {
    describe_gauge!(name, help);
    gauge!(name, labels.to_vec()).set(value.into());
}
