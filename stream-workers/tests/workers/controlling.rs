use std::time::Duration;

use serde_json::json;
use spillway_domain::stores::log::{Offsets, Topic};
use spillway_domain::time::Period;

use crate::rig::{Rig, events, flow, name};

const IDS: &str = "SELECT date, event_id FROM events";

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_starts_at_the_latest_record_unless_it_asks_for_the_earliest() {
    let rig = Rig::new().await;
    rig.post(events(0..2)).await;
    rig.apply(&format!("{}[flows.recent]\nquery = '{IDS}'", flow("whole", IDS))).await;
    rig.post(events(2..3)).await;
    rig.pipeline.maintain().await.unwrap();

    assert_eq!(rig.sql("SELECT event_id FROM recent").await, json!([["2"]]));
    assert_eq!(rig.sql("SELECT count(*) FROM whole").await, json!([[3]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_flow_holds_up_no_other_and_loses_nothing_to_trimming() {
    let rig = Rig::with(|settings| settings.log.retention = Period(Duration::from_millis(1))).await;
    let held = async || rig.pipeline.stores.log.describe(Topic::Events).await.unwrap().held[&0].clone();
    let _workers = rig.start_workers();
    rig.apply(&flow("ids", IDS)).await;
    rig.post(events(0..2)).await;
    rig.caught_up("ids").await;

    rig.pipeline.pause_flow(&name("ids")).await.unwrap();
    rig.post(events(2..5)).await;
    assert_eq!(rig.pipeline.maintain().await.unwrap(), ["`ids` is paused"]);
    assert_eq!(rig.sql("SELECT count(*) FROM events").await, json!([[5]]));
    assert_eq!((rig.status("ids").await.lag, held().await), (Some(3), 2..5));
    assert!(rig.pipeline.replay_flow(&name("ids")).await.unwrap_err().to_string().contains("is paused"));

    rig.pipeline.resume_flow(&name("ids")).await.unwrap();
    rig.pipeline.maintain().await.unwrap();
    assert_eq!(rig.sql("SELECT count(*), count(DISTINCT event_id) FROM ids").await, json!([[5, 5]]));
    assert_eq!(held().await, 5..5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_makes_anew_only_the_rows_that_the_log_still_holds() {
    let rig = Rig::new().await;
    let _workers = rig.start_workers();
    rig.apply(&flow("ids", IDS)).await;
    rig.post(events(0..2)).await;
    rig.post(events(2..4)).await;
    rig.pipeline.maintain().await.unwrap();
    rig.pipeline.stores.log.trim(Topic::Events, &Offsets::from([(0, 2)])).await.unwrap();

    rig.apply(&flow("ids", "SELECT date, event_id, 'new' AS made FROM events WHERE event_id <> '2'")).await;
    rig.pipeline.replay_flow(&name("ids")).await.unwrap();
    rig.caught_up("ids").await;

    assert_eq!(
        rig.sql("SELECT event_id, made FROM ids ORDER BY 1").await,
        json!([["0", null], ["1", null], ["3", "new"]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_loses_no_row_whenever_a_sweep_meets_it() {
    let (rig, pastes) = (Rig::new().await, name("pastes"));
    let _workers = rig.start_only(&["paste-writer", "pastes"]);
    for (id, millis) in (1..).zip([0, 20, 40, 80, 160, 320]) {
        rig.append_paste(id, b"text", None).await;
        rig.caught_up("paste-writer").await;
        rig.caught_up("pastes").await;
        let sweeping = async {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            rig.start_only(&["sweeper"])
        };
        let (replayed, sweeper) = tokio::join!(rig.pipeline.replay_flow(&pastes), sweeping);
        replayed.unwrap();
        rig.pipeline.maintain().await.unwrap();
        sweeper.stop().await;

        assert_eq!(rig.sql("SELECT count(*) FROM pastes").await, json!([[id]]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_reaches_records_that_made_no_row_the_first_time() {
    let rig = Rig::new().await;
    rig.apply(&flow("ids", &format!("{IDS} WHERE false"))).await;
    rig.post(events(0..2)).await;
    rig.pipeline.maintain().await.unwrap();

    rig.apply(&flow("ids", IDS)).await;
    rig.pipeline.replay_flow(&name("ids")).await.unwrap();
    rig.pipeline.maintain().await.unwrap();

    assert_eq!(rig.sql("SELECT count(*) FROM ids").await, json!([[2]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removed_flow_keeps_its_table_and_goes_on_from_there_if_it_comes_back() {
    let rig = Rig::new().await;
    let _workers = rig.start_workers();
    rig.apply(&flow("ids", IDS)).await;
    rig.post(events(0..2)).await;
    rig.caught_up("ids").await;

    rig.pipeline.remove_flow(&name("ids")).await.unwrap();
    rig.post(events(2..3)).await;
    rig.pipeline.maintain().await.unwrap();
    assert!(rig.pipeline.status().await.unwrap().consumers.iter().all(|consumer| consumer.name != "ids"));
    assert_eq!(rig.sql("SELECT count(*) FROM ids").await, json!([[2]]));

    rig.apply(&flow("ids", IDS)).await;
    rig.caught_up("ids").await;
    assert_eq!(rig.sql("SELECT count(*) FROM ids").await, json!([[3]]));
    assert!(rig.pipeline.remove_flow(&name("events")).await.unwrap_err().to_string().contains("built in"));
    assert!(rig.pipeline.pause_flow(&name("idz")).await.unwrap_err().to_string().contains("no flow `idz`"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_commit_interval_gives_way_to_retuning_to_maintain_and_to_a_stop() {
    let rig = Rig::with(|settings| settings.lake.commit_every = Period::seconds(1000)).await;
    let workers = rig.start_workers();
    for (key, value) in [("commit_every", "100ms"), ("file_size", "1KiB")] {
        rig.post(events(0..1000)).await;
        rig.tune("events", key, value).await;
        rig.caught_up("events").await;
        rig.tune("events", key, "default").await;
    }
    rig.post(events(0..1000)).await;
    rig.pipeline.maintain().await.unwrap();
    assert_eq!(rig.status("events").await.lag, Some(0));

    rig.post(events(0..1000)).await;
    workers.stop().await;
    assert_eq!(rig.sql("SELECT count(*), count(DISTINCT log_offset) FROM events").await, json!([[4000, 4000]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_tuning_is_refused_by_name() {
    let rig = Rig::new().await;
    for (key, value, cause) in [
        ("queue_size", "1", "a flow has queue_bytes"),
        ("queue_bytes", "lots", "cannot set `queue_bytes`"),
        ("queue_records", "0", "zero"),
        ("concurrency", "65", "1 to 64"),
        ("commit_every", "10", "not a duration"),
        ("commit_every", "2h", "to 30m"),
    ] {
        let refusal = rig.pipeline.tune_flow(&name("events"), &[(key.into(), value.into())]).await.unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}
