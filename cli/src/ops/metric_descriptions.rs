//! What the metrics that other crates record mean. Each is counted where it happens, and described here.

use metrics::{Recorder, counter, gauge};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder, PrometheusRecorder};
use spillway_ingest_api::Class;

pub const SENT_BYTES: &str = "spillway_http_sent_bytes_total";
const SHED: &str = "spillway_requests_shed_total";
const BUILD_INFO: &str = "spillway_build_info";

/// The histogram's buckets span from a read out of the process cache to a slow SQL query.
const SECONDS: [f64; 14] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

const PLAIN_COUNTERS: &[(&str, &str)] = &[
    (SENT_BYTES, "Bytes in the bodies of replies."),
    ("spillway_connections_refused_total", "Connections refused because their address had its share."),
    ("spillway_events_dropped_total", "The node's own events that were lost because the log did not take them."),
    ("spillway_events_spilled_total", "The node's own events that waited on disk for the log."),
    ("spillway_events_resent_total", "The node's own events that were appended again after a failure."),
    ("spillway_body_mismatches_total", "Copies of a paste that failed the check of key and checksum."),
    ("spillway_highlights_unfinished_total", "Pages whose syntax highlighting ran out of time."),
];

const LABELLED_COUNTERS: &[(&str, &str)] = &[
    ("spillway_http_requests_total", "Requests answered."),
    (SHED, "Requests refused because their share of api.inflight_bytes was used up."),
    ("spillway_rate_limited_total", "Requests that a rate limit refused."),
    ("spillway_cache_requests_total", "Reads of a cache, by outcome."),
    ("spillway_cache_writes_total", "Writes to a cache, by outcome."),
    ("spillway_consumer_pauses_total", "Times that a full queue stopped a consumer from reading."),
    ("spillway_posted_rejects_total", "Posted events and log lines that a reply named as rejected."),
    ("spillway_rejects_total", "Rows that a flow put into the table rejected."),
    ("spillway_repeats_total", "Records that a flow passed over because they repeat an earlier one."),
    ("spillway_upkeep_failures_total", "Passes of the lake's upkeep that failed."),
];

const GAUGES: &[(&str, &str)] = &[
    (BUILD_INFO, "Always 1; its label gives the version."),
    ("spillway_upkeep_seconds", "How long the last pass of a chore of the lake's upkeep took."),
];

const DURATIONS: &str = "spillway_http_request_duration_seconds";

pub fn recorder() -> Result<PrometheusRecorder, BuildError> {
    let recorder = PrometheusBuilder::new().set_buckets(&SECONDS)?.build_recorder();
    for &(name, help) in PLAIN_COUNTERS.iter().chain(LABELLED_COUNTERS) {
        recorder.describe_counter(name.into(), None, help.into());
    }
    recorder.describe_histogram(DURATIONS.into(), None, "Time taken to answer a request.".into());
    for &(name, help) in GAUGES {
        recorder.describe_gauge(name.into(), None, help.into());
    }
    Ok(recorder)
}

/// Prometheus sees no increase in a counter's first value, and for a rare event that may be the only one.
pub fn start_at_zero() {
    for &(name, _) in PLAIN_COUNTERS {
        counter!(name).increment(0);
    }
    for class in Class::ALL {
        counter!(SHED, "class" => class.name()).increment(0);
    }
    gauge!(BUILD_INFO, "version" => env!("CARGO_PKG_VERSION")).set(1.0);
}
