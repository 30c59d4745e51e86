use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use spillway_backends::BackupFolder;
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use spillway_schemas::{Delivery, EventKind, EventRecord, LogRecord, mark_resent};
use spillway_stream_workers::Pipeline;

use crate::fixture::{Fixture, flow, name};

const COPY: &str = "SELECT producer, event_id FROM events";

fn posted(producer: &str, id: impl ToString) -> Bytes {
    let id = id.to_string();
    let like = EventRecord { paste_id: Some(1), ..EventRecord::new(&id, EventKind::Like, 0) };
    EventRecord { producer: Some(producer), delivery: Delivery::AtLeastOnce, ..like }.encode()
}

/// As a new process, which remembers no id.
fn restart(fixture: &mut Fixture) {
    fixture.pipeline = Pipeline::new(fixture.pipeline.stores.clone(), (*fixture.pipeline.settings).clone()).unwrap();
}

async fn run_flows(fixture: &Fixture, flows: &[&str]) {
    let workers = fixture.start_only(flows);
    for flow in flows {
        fixture.caught_up(flow).await;
    }
    workers.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_lands_in_no_table_through_a_restart_a_new_flow_and_a_replay() {
    let mut fixture = Fixture::new().await;
    let batch = || (0..50).map(|id| posted("shop", id));
    fixture.apply(&flow("copy", COPY)).await;
    fixture.post(batch().chain(batch())).await;
    run_flows(&fixture, &["events", "copy"]).await;

    restart(&mut fixture);
    fixture.apply(&format!("flows.late.query = '{COPY}'")).await;
    fixture.post(batch().chain([posted("shop", 50)])).await;
    run_flows(&fixture, &["events", "copy", "late"]).await;
    restart(&mut fixture);
    fixture.pipeline.repairer().replay_flow(&name("copy")).await.unwrap();

    for table in ["events", "copy"] {
        let landed = fixture.sql(&format!("SELECT count(*), sum(log_offset) FROM {table}")).await;
        assert_eq!(landed, json!([[51, (0..50).sum::<i64>() + 150]]), "{table}");
    }
    assert_eq!(fixture.sql("SELECT event_id FROM late").await, json!([["50"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_id_belongs_to_its_producer_in_events_unique_events_and_the_statistics() {
    let fixture = Fixture::new().await;
    fixture.post([posted("a", 1), posted("b", 1), posted("a", 1), posted("", "a1"), posted("a1", "")]).await;
    run_flows(&fixture, &["events"]).await;

    for table in ["events", "unique_events"] {
        let producers = fixture.sql(&format!("SELECT producer FROM {table} ORDER BY log_offset")).await;
        assert_eq!(producers, json!([["a"], ["b"], [""], ["a1"]]), "{table}");
    }
    let rollup = fixture.pipeline.upkeep().rollup();
    rollup.catch_up().await.unwrap();
    assert_eq!(fixture.sql("SELECT sum(likes) FROM paste_stats").await, json!([[4]]));
    rollup.recount().await.unwrap();
    assert_eq!(fixture.sql("SELECT sum(likes) FROM paste_stats").await, json!([[4]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn past_the_memory_bound_every_reader_lands_the_same_repeats_and_the_statistics_count_none() {
    let mut fixture =
        Fixture::with(|settings| settings.flows.deduplication_ids = NonZeroUsize::new(100).unwrap()).await;
    fixture.apply(&["behind", "restarted"].map(|name| flow(name, COPY)).concat()).await;
    let (mut random, mut ids) = (StdRng::seed_from_u64(1), BTreeSet::new());
    for _ in 0..3 {
        let round: Vec<u32> = (0..333).map(|_| random.random_range(0..400)).collect();
        ids.extend(round.clone());
        fixture.post(round.iter().map(|id| posted("shop", id))).await;
        restart(&mut fixture);
        run_flows(&fixture, &["restarted"]).await;
    }
    // More repeats than the leading window keeps answers for, so the flows behind it must work out their own.
    let (repeat, read) = (posted("shop", 0), own_read(0));
    fixture.post((0..70_000).flat_map(|_| [repeat.clone(), read.clone()])).await;
    run_flows(&fixture, &["restarted"]).await;
    run_flows(&fixture, &["behind", "events"]).await;

    let landed =
        async |table| fixture.sql(&format!("SELECT log_offset FROM {table} WHERE producer = 'shop' ORDER BY 1")).await;
    let expected = landed("events").await;
    assert!((ids.len() + 100..900).contains(&expected.as_array().unwrap().len()), "{expected}");
    assert_eq!((landed("behind").await, landed("restarted").await), (expected.clone(), expected));
    ids.insert(0);
    fixture.pipeline.upkeep().rollup().catch_up().await.unwrap();
    let counted = "SELECT count(*), (SELECT sum(likes) FROM paste_stats) FROM unique_events WHERE kind = 'like'";
    assert_eq!(fixture.sql(counted).await, json!([[ids.len(), ids.len()]]));
}

fn own_read(id: usize) -> Bytes {
    EventRecord::new(&format!("read-{id}"), EventKind::Read, time::now().as_microsecond()).encode()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_a_node_sent_again_lands_only_if_its_first_copy_did_not() {
    let mut fixture = Fixture::new().await;
    let (landed, lost) = (own_read(1), own_read(2));
    fixture.post([landed.clone()]).await;
    run_flows(&fixture, &["events"]).await;
    restart(&mut fixture);
    fixture.post([landed, lost.clone(), lost].map(mark_resent)).await;
    run_flows(&fixture, &["events"]).await;
    assert_eq!(
        fixture.sql("SELECT event_id, log_offset FROM events ORDER BY 1").await,
        json!([["read-1", 0], ["read-2", 2]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_that_a_process_kept_is_dropped_when_the_log_goes_back() {
    let mut fixture = Fixture::new().await;
    let folder = BackupFolder::create(&fixture.folder.path().join("copy"), None).await.unwrap();
    let empty_log = folder.open_next(&fixture.pipeline.stores.install, &[]).await.unwrap().log;
    folder.extend_topic(&fixture.pipeline.settings.data_dir, Topic::Events).await.unwrap();
    fixture.post(["a", "a", "b", "c"].map(|id| posted("shop", id))).await;
    run_flows(&fixture, &["events"]).await;

    fixture.pipeline.stores.log = empty_log;
    fixture.post(["x", "y", "x"].map(|id| posted("shop", id))).await;
    run_flows(&fixture, &["events"]).await;
    assert_eq!(fixture.sql("SELECT event_id FROM events ORDER BY 1").await, json!([["a"], ["b"], ["c"], ["x"], ["y"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_completes_a_batch_of_logs_that_landed_in_part() {
    let (fixture, batch_id) = (Fixture::new().await, Bytes::from("batch"));
    let line = |batch_index| LogRecord {
        message: Some("same"),
        batch_id: Some(&batch_id),
        batch_index,
        ..LogRecord::default()
    };
    let lines = (0..40).chain(60..70).chain(0..100).map(|index| line(index).encode());
    let without_id = LogRecord { batch_id: None, ..line(0) }.encode();
    fixture.pipeline.stores.log.append_all(Topic::Logs, lines.chain(vec![without_id; 2]).collect()).await.unwrap();
    run_flows(&fixture, &["logs"]).await;
    assert_eq!(fixture.sql("SELECT count(*) FROM logs").await, json!([[102]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_does_not_decode_hides_no_good_one() {
    let fixture = Fixture::new().await;
    let good = EventRecord { delivery: Delivery::AtLeastOnce, ..EventRecord::new("a", EventKind::Like, 0) };
    fixture.post([EventRecord { occurred_at: i64::MAX, ..good }.encode(), good.encode()]).await;
    run_flows(&fixture, &["events"]).await;
    assert_eq!(fixture.sql("SELECT log_offset FROM events").await, json!([[1]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_copy_that_lands_after_its_event_was_sent_again_is_dropped() {
    let mut fixture = Fixture::new().await;
    let read = |id, age: i64| EventRecord::new(id, EventKind::Read, time::now().as_microsecond() - age * 1_000_000);
    let [overtaken, of_a_fast_clock, only_late] =
        [read("read-1", 40), read("read-2", -20), read("read-3", 40)].map(|it| it.encode());
    fixture.post([overtaken.clone(), of_a_fast_clock.clone()].map(mark_resent)).await;
    run_flows(&fixture, &["events"]).await;
    restart(&mut fixture);
    fixture.post([overtaken, of_a_fast_clock, only_late]).await;
    run_flows(&fixture, &["events"]).await;
    assert_eq!(
        fixture.sql("SELECT event_id, log_offset FROM events ORDER BY 1").await,
        json!([["read-1", 0], ["read-2", 1], ["read-3", 4]])
    );
}
