use std::time::Duration;

use serde_json::json;
use spillway_domain::stores::log::{Offsets, Polled, Topic};
use spillway_domain::time::Period;
use spillway_stream_workers::control::manage_flows::FlowManager;

use crate::fixture::{Fixture, events, flow, name};

const IDS: &str = "SELECT date, event_id FROM events";

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_starts_at_the_latest_record_unless_it_asks_for_the_earliest() {
    let fixture = Fixture::new().await;
    fixture.post(events(0..2)).await;
    fixture.apply(&format!("{}[flows.recent]\nquery = '{IDS}'", flow("whole", IDS))).await;
    fixture.post(events(2..3)).await;
    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(fixture.sql("SELECT event_id FROM recent").await, json!([["2"]]));
    assert_eq!(fixture.sql("SELECT count(*) FROM whole").await, json!([[3]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_flow_holds_up_no_other_and_loses_nothing_to_trimming() {
    let fixture = Fixture::with(|settings| settings.log.retention = Period(Duration::from_millis(1))).await;
    let held = async || fixture.pipeline.stores.log.describe(Topic::Events).await.unwrap().held[&0].clone();
    let _workers = fixture.start_workers();
    fixture.apply(&flow("ids", IDS)).await;
    fixture.post(events(0..2)).await;
    fixture.caught_up("ids").await;

    FlowManager(&fixture.pipeline.stores).pause(&name("ids")).await.unwrap();
    fixture.post(events(2..5)).await;
    assert_eq!(fixture.pipeline.maintain().await.unwrap(), ["`ids` is paused"]);
    assert_eq!(fixture.sql("SELECT count(*) FROM events").await, json!([[5]]));
    assert_eq!((fixture.status("ids").await.lag, held().await), (Some(3), 2..5));
    assert!(fixture.pipeline.repairer().replay_flow(&name("ids")).await.unwrap_err().to_string().contains("is paused"));

    FlowManager(&fixture.pipeline.stores).resume(&name("ids")).await.unwrap();
    fixture.pipeline.maintain().await.unwrap();
    assert_eq!(fixture.sql("SELECT count(*), count(DISTINCT event_id) FROM ids").await, json!([[5, 5]]));
    assert_eq!(held().await, 5..5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_makes_anew_only_the_rows_that_the_log_still_holds() {
    let fixture = Fixture::new().await;
    let _workers = fixture.start_workers();
    fixture.apply(&flow("ids", IDS)).await;
    fixture.post(events(0..2)).await;
    fixture.post(events(2..4)).await;
    fixture.pipeline.maintain().await.unwrap();
    fixture.pipeline.stores.log.trim(Topic::Events, &Offsets::from([(0, 2)])).await.unwrap();

    fixture.apply(&flow("ids", "SELECT date, event_id, 'new' AS made FROM events WHERE event_id <> '2'")).await;
    fixture.pipeline.repairer().replay_flow(&name("ids")).await.unwrap();
    fixture.caught_up("ids").await;

    assert_eq!(
        fixture.sql("SELECT event_id, made FROM ids ORDER BY 1").await,
        json!([["0", null], ["1", null], ["3", "new"]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_loses_no_row_whenever_a_sweep_meets_it() {
    let (fixture, pastes) = (Fixture::new().await, name("pastes"));
    let _workers = fixture.start_only(&["paste-writer", "pastes"]);
    let repairer = fixture.pipeline.repairer();
    for (id, millis) in (1..).zip([0, 20, 40, 80, 160, 320]) {
        fixture.append_paste(id, b"text", None).await;
        fixture.caught_up("paste-writer").await;
        fixture.caught_up("pastes").await;
        let sweeping = async {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            fixture.start_only(&["sweeper"])
        };
        let (replayed, sweeper) = tokio::join!(repairer.replay_flow(&pastes), sweeping);
        replayed.unwrap();
        fixture.pipeline.maintain().await.unwrap();
        sweeper.stop().await;

        assert_eq!(fixture.sql("SELECT count(*) FROM pastes").await, json!([[id]]));
    }

    // A consumer in the replay's group keeps the partition from it, so this sweep surely comes in the middle.
    let log = &fixture.pipeline.stores.log;
    fixture.append_paste(7, b"text", None).await;
    fixture.caught_up("paste-writer").await;
    fixture.caught_up("pastes").await;
    let mut rival = log.subscribe(Topic::Pastes, "replay-pastes").await.unwrap();
    let joining = async {
        while !matches!(rival.poll(Duration::from_secs(1)).await.unwrap(), Polled::Assigned(it) if !it.is_empty()) {}
    };
    tokio::time::timeout(Duration::from_secs(60), joining).await.expect("the rival gets the partition");

    let sweeping = async {
        // Neither a replay's waiting nor a trim that is withheld can be observed, so each is given time.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let _sweeper = fixture.start_only(&["sweeper"]);
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(log.describe(Topic::Pastes).await.unwrap().held[&0], 6..7, "trimmed under a replay");
        rival.leave().await;
    };
    tokio::join!(repairer.replay_flow(&pastes), sweeping).0.unwrap();
    assert_eq!(fixture.sql("SELECT count(*) FROM pastes").await, json!([[7]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_reaches_records_that_made_no_row_the_first_time() {
    let fixture = Fixture::new().await;
    fixture.apply(&flow("ids", &format!("{IDS} WHERE false"))).await;
    fixture.post(events(0..2)).await;
    fixture.pipeline.maintain().await.unwrap();

    fixture.apply(&flow("ids", IDS)).await;
    fixture.pipeline.repairer().replay_flow(&name("ids")).await.unwrap();
    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(fixture.sql("SELECT count(*) FROM ids").await, json!([[2]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removed_flow_keeps_its_table_and_goes_on_from_there_if_it_comes_back() {
    let fixture = Fixture::new().await;
    let _workers = fixture.start_workers();
    fixture.apply(&flow("ids", IDS)).await;
    fixture.post(events(0..2)).await;
    fixture.caught_up("ids").await;

    FlowManager(&fixture.pipeline.stores).remove(&name("ids")).await.unwrap();
    fixture.post(events(2..3)).await;
    fixture.pipeline.maintain().await.unwrap();
    assert!(fixture.pipeline.monitor().status().await.unwrap().consumers.iter().all(|consumer| consumer.name != "ids"));
    assert_eq!(fixture.sql("SELECT count(*) FROM ids").await, json!([[2]]));

    fixture.apply(&flow("ids", IDS)).await;
    fixture.caught_up("ids").await;
    assert_eq!(fixture.sql("SELECT count(*) FROM ids").await, json!([[3]]));
    assert!(
        FlowManager(&fixture.pipeline.stores)
            .remove(&name("events"))
            .await
            .unwrap_err()
            .to_string()
            .contains("built in")
    );
    assert!(
        FlowManager(&fixture.pipeline.stores)
            .pause(&name("idz"))
            .await
            .unwrap_err()
            .to_string()
            .contains("no flow `idz`")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_commit_interval_is_cut_short_by_retuning_by_maintain_and_by_a_stop() {
    let fixture = Fixture::with(|settings| settings.lake.commit_every = Period::seconds(1000)).await;
    let workers = fixture.start_workers();
    for (key, value) in [("commit_every", "100ms"), ("file_size", "1KiB")] {
        fixture.post(events(0..1000)).await;
        fixture.tune("events", key, value).await;
        fixture.caught_up("events").await;
        fixture.tune("events", key, "default").await;
    }
    fixture.post(events(0..1000)).await;
    fixture.pipeline.maintain().await.unwrap();
    assert_eq!(fixture.status("events").await.lag, Some(0));

    fixture.post(events(0..1000)).await;
    workers.stop().await;
    assert_eq!(fixture.sql("SELECT count(*), count(DISTINCT log_offset) FROM events").await, json!([[4000, 4000]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_tuning_is_refused_by_name() {
    let fixture = Fixture::new().await;
    for (key, value, cause) in [
        ("queue_size", "1", "a flow has queue_bytes"),
        ("queue_bytes", "lots", "cannot set `queue_bytes`"),
        ("queue_records", "0", "a whole number from 1 up"),
        ("concurrency", "65", "1 to 64"),
        ("commit_every", "10", "such as 10s"),
        ("commit_every", "2h", "to 30m"),
    ] {
        let refusal = FlowManager(&fixture.pipeline.stores)
            .tune(&name("events"), &[(key.into(), value.into())])
            .await
            .unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}
