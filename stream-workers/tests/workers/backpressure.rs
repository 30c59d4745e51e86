use bytesize::ByteSize;
use serde_json::json;
use spillway_domain::StoreError;
use spillway_domain::services::pipeline::ConsumerState;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::{POLL_BYTES, POLL_RECORDS};
use spillway_domain::time::Period;
use tokio::sync::watch;

use crate::fixture::{Fixture, events};

#[derive(Clone, Copy, PartialEq)]
enum BlobsState {
    Stalled,
    Down,
    Up,
}

async fn fixture_with(
    blobs_state: BlobsState,
    adjust: impl FnOnce(&mut Settings),
) -> (Fixture, watch::Sender<BlobsState>) {
    let mut fixture = Fixture::with(adjust).await;
    let (sender, blobs_state) = watch::channel(blobs_state);
    fixture.before_each_write(move || {
        let mut blobs_state = blobs_state.clone();
        async move {
            match *blobs_state.wait_for(|blobs_state| *blobs_state != BlobsState::Stalled).await.unwrap() {
                BlobsState::Down => Err(StoreError::unavailable("S3", "connection refused")),
                _ => Ok(()),
            }
        }
    });
    (fixture, sender)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_that_is_full_of_bytes_pauses_its_consumer_until_there_is_room() {
    const PASTE: usize = 512 << 10;
    const LIMIT: usize = 2 << 20;
    let (fixture, blobs_state) =
        fixture_with(BlobsState::Stalled, |settings| settings.writer.queue_bytes = ByteSize(LIMIT as u64)).await;
    let mut rows = Vec::new();
    for id in 1..=30 {
        rows.push(fixture.append_paste(id, &vec![id as u8; PASTE], None).await);
    }
    let _workers = fixture.start_workers();
    fixture.caught_up("pastes").await;

    let paused = fixture.until("paste-writer", |status| status.queue_fill >= 1.0).await;
    assert!(paused.queue_bytes < LIMIT + POLL_BYTES + PASTE, "{paused:?}");
    assert!(paused.pauses >= 1);
    assert_eq!(paused.lag, Some(30));

    blobs_state.send_replace(BlobsState::Up);
    fixture.caught_up("paste-writer").await;
    for row in rows {
        assert!(fixture.is_stored(&row).await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_with_a_queue_of_few_records_pauses_and_lands_each_once_in_any_concurrency() {
    let fixture = Fixture::new().await;
    fixture.tune("events", "queue_records", "10").await;
    fixture.tune("events", "concurrency", "3").await;
    fixture.post(events(0..5 * POLL_RECORDS)).await;
    let _workers = fixture.start_workers();

    fixture.until("events", |status| status.lag == Some(0) && status.pauses > 0).await;
    let in_place = "SELECT count(*), count(DISTINCT event_id) FROM events WHERE CAST(event_id AS BIGINT) = log_offset";
    assert_eq!(fixture.sql(in_place).await, json!([[5 * POLL_RECORDS, 5 * POLL_RECORDS]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_paste_writer_says_what_it_is_waiting_out_and_recovers_unaided() {
    let (fixture, blobs_state) = fixture_with(BlobsState::Down, |_| {}).await;
    fixture.append_paste(1, b"text", None).await;
    let _workers = fixture.start_workers();

    let waiting = fixture.until("paste-writer", |status| status.workers > 0 && status.cause.is_some()).await;
    assert_eq!(waiting.cause.unwrap(), "S3 is unavailable: connection refused");
    assert_eq!((waiting.state, waiting.lag, waiting.since.is_some()), (ConsumerState::Waiting, Some(1), true));
    assert!(waiting.lag_seconds.unwrap() > 0.0);

    blobs_state.send_replace(BlobsState::Up);
    fixture.until("paste-writer", |status| status.lag == Some(0) && status.cause.is_none()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_stop_even_while_a_store_hangs_and_leave_the_rest_in_the_log() {
    let (fixture, _weather) =
        fixture_with(BlobsState::Stalled, |settings| settings.drain_within = Period::seconds(1)).await;
    fixture.append_paste(1, b"text", None).await;
    let workers = fixture.start_workers();
    fixture.caught_up("pastes").await;

    workers.stop().await;

    let left = fixture.status("paste-writer").await;
    assert_eq!((left.lag, left.workers), (Some(1), 0));
}
