use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use spillway_schemas::{Delivery, EventKind, EventRecord, LogRecord, mark_resent};
use spillway_stream_workers::Pipeline;

use crate::rig::{Rig, flow, name};

const COPY: &str = "SELECT producer, event_id FROM events";

fn posted(producer: &str, id: impl ToString) -> Bytes {
    let id = id.to_string();
    let like = EventRecord { paste_id: Some(1), ..EventRecord::new(&id, EventKind::Like, 0) };
    EventRecord { producer: Some(producer), delivery: Delivery::AtLeastOnce, ..like }.encode()
}

/// As a new process, which remembers no id.
fn restart(rig: &mut Rig) {
    rig.pipeline = Pipeline::new(rig.pipeline.stores.clone(), (*rig.pipeline.settings).clone()).unwrap();
}

async fn run_flows(rig: &Rig, flows: &[&str]) {
    let workers = rig.start_only(flows);
    for flow in flows {
        rig.caught_up(flow).await;
    }
    workers.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_lands_in_no_table_through_a_restart_a_new_flow_and_a_replay() {
    let mut rig = Rig::new().await;
    let batch = || (0..50).map(|id| posted("shop", id));
    rig.apply(&flow("copy", COPY)).await;
    rig.post(batch().chain(batch())).await;
    run_flows(&rig, &["events", "copy"]).await;

    restart(&mut rig);
    rig.apply(&format!("flows.late.query = '{COPY}'")).await;
    rig.post(batch().chain([posted("shop", 50)])).await;
    run_flows(&rig, &["events", "copy", "late"]).await;
    restart(&mut rig);
    rig.pipeline.replay_flow(&name("copy")).await.unwrap();

    for table in ["events", "copy"] {
        let landed = rig.sql(&format!("SELECT count(*), sum(log_offset) FROM {table}")).await;
        assert_eq!(landed, json!([[51, (0..50).sum::<i64>() + 150]]), "{table}");
    }
    assert_eq!(rig.sql("SELECT event_id FROM late").await, json!([["50"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_id_belongs_to_its_producer_in_events_unique_events_and_the_statistics() {
    let rig = Rig::new().await;
    rig.post([posted("a", 1), posted("b", 1), posted("a", 1), posted("", "a1"), posted("a1", "")]).await;
    run_flows(&rig, &["events"]).await;

    for table in ["events", "unique_events"] {
        let producers = rig.sql(&format!("SELECT producer FROM {table} ORDER BY log_offset")).await;
        assert_eq!(producers, json!([["a"], ["b"], [""], ["a1"]]), "{table}");
    }
    let rollup = rig.pipeline.rollup();
    rollup.catch_up().await.unwrap();
    assert_eq!(rig.sql("SELECT sum(likes) FROM paste_stats").await, json!([[4]]));
    rollup.recount().await.unwrap();
    assert_eq!(rig.sql("SELECT sum(likes) FROM paste_stats").await, json!([[4]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn past_the_memory_bound_every_reader_lands_the_same_repeats_and_the_statistics_count_none() {
    let mut rig = Rig::with(|settings| settings.flows.deduplication_ids = NonZeroUsize::new(100).unwrap()).await;
    rig.apply(&["behind", "restarted"].map(|name| flow(name, COPY)).concat()).await;
    let (mut random, mut ids) = (StdRng::seed_from_u64(1), BTreeSet::new());
    for _ in 0..3 {
        let round: Vec<u32> = (0..333).map(|_| random.random_range(0..400)).collect();
        ids.extend(round.clone());
        rig.post(round.iter().map(|id| posted("shop", id))).await;
        restart(&mut rig);
        run_flows(&rig, &["restarted"]).await;
    }
    // More repeats than the leading window keeps answers for, so the flows behind it must work out their own.
    let (repeat, read) = (posted("shop", 0), own_read(0));
    rig.post((0..70_000).flat_map(|_| [repeat.clone(), read.clone()])).await;
    run_flows(&rig, &["restarted"]).await;
    run_flows(&rig, &["behind", "events"]).await;

    let landed =
        async |table| rig.sql(&format!("SELECT log_offset FROM {table} WHERE producer = 'shop' ORDER BY 1")).await;
    let expected = landed("events").await;
    assert!((ids.len() + 100..900).contains(&expected.as_array().unwrap().len()), "{expected}");
    assert_eq!((landed("behind").await, landed("restarted").await), (expected.clone(), expected));
    ids.insert(0);
    rig.pipeline.rollup().catch_up().await.unwrap();
    let counted = "SELECT count(*), (SELECT sum(likes) FROM paste_stats) FROM unique_events WHERE kind = 'like'";
    assert_eq!(rig.sql(counted).await, json!([[ids.len(), ids.len()]]));
}

fn own_read(id: usize) -> Bytes {
    EventRecord::new(&format!("read-{id}"), EventKind::Read, time::now().as_microsecond()).encode()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_a_node_sent_again_lands_only_if_its_first_copy_did_not() {
    let mut rig = Rig::new().await;
    let (landed, lost) = (own_read(1), own_read(2));
    rig.post([landed.clone()]).await;
    run_flows(&rig, &["events"]).await;
    restart(&mut rig);
    rig.post([landed, lost.clone(), lost].map(mark_resent)).await;
    run_flows(&rig, &["events"]).await;
    assert_eq!(
        rig.sql("SELECT event_id, log_offset FROM events ORDER BY 1").await,
        json!([["read-1", 0], ["read-2", 2]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_that_a_process_kept_is_dropped_when_the_log_goes_back() {
    let mut rig = Rig::new().await;
    let copy = Settings { data_dir: rig.folder.path().join("copy"), ..Settings::default() };
    spillway_backends::backup(&rig.pipeline.settings.data_dir, &copy.data_dir).await.unwrap();
    rig.post(["a", "a", "b", "c"].map(|id| posted("shop", id))).await;
    run_flows(&rig, &["events"]).await;

    rig.pipeline.stores.log = spillway_backends::open(&copy).await.unwrap().log;
    rig.post(["x", "y", "x"].map(|id| posted("shop", id))).await;
    run_flows(&rig, &["events"]).await;
    assert_eq!(rig.sql("SELECT event_id FROM events ORDER BY 1").await, json!([["a"], ["b"], ["c"], ["x"], ["y"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_completes_a_batch_of_logs_that_landed_in_part() {
    let (rig, batch_id) = (Rig::new().await, Bytes::from("batch"));
    let line = |batch_index| LogRecord {
        message: Some("same"),
        batch_id: Some(&batch_id),
        batch_index,
        ..LogRecord::default()
    };
    let lines = (0..40).chain(60..70).chain(0..100).map(|index| line(index).encode());
    let without_id = LogRecord { batch_id: None, ..line(0) }.encode();
    rig.pipeline.stores.log.append_all(Topic::Logs, lines.chain(vec![without_id; 2]).collect()).await.unwrap();
    run_flows(&rig, &["logs"]).await;
    assert_eq!(rig.sql("SELECT count(*) FROM logs").await, json!([[102]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_does_not_decode_hides_no_good_one() {
    let rig = Rig::new().await;
    let good = EventRecord { delivery: Delivery::AtLeastOnce, ..EventRecord::new("a", EventKind::Like, 0) };
    rig.post([EventRecord { occurred_at: i64::MAX, ..good }.encode(), good.encode()]).await;
    run_flows(&rig, &["events"]).await;
    assert_eq!(rig.sql("SELECT log_offset FROM events").await, json!([[1]]));
}
