use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use spillway_domain::StoreError;
use spillway_domain::lifecycle::{self, Unstored, store_pack};
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Period};
use spillway_stream_workers::control::manage_flows::FlowManager;

use crate::fixture::{Fixture, name};

async fn queued(fixture: &Fixture) -> usize {
    fixture.pipeline.stores.index.due_erasures(time::now(), None, 10).await.unwrap().len()
}

/// Whether the body, the row and the log record exist.
async fn traces(fixture: &Fixture, row: &PasteRow) -> [bool; 3] {
    let stores = &fixture.pipeline.stores;
    [
        fixture.is_stored(row).await,
        matches!(stores.index.find(row.paste.key).await.unwrap(), PasteState::Stored(_)),
        stores.log.fetch(Topic::Pastes, row.position).await.unwrap().is_some(),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn maintain_heals_a_crashed_upload_and_erases_what_has_expired_or_been_removed() {
    let fixture = Fixture::new().await;
    let kept = fixture.append_paste(1, b"kept", None).await;
    let removed = fixture.append_paste(2, b"removed", None).await;
    let expired = fixture.append_paste(3, b"expired", Some(time::now())).await;
    fixture.pipeline.stores.index.insert(&expired).await.unwrap();
    fixture.pipeline.maintain().await.unwrap();
    assert!(lifecycle::remove(&*fixture.pipeline.stores.index, &removed).await.unwrap());

    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(traces(&fixture, &kept).await, [true, true, false]);
    assert_eq!(traces(&fixture, &removed).await, [false; 3]);
    assert_eq!(traces(&fixture, &expired).await, [false; 3]);
    assert_eq!(queued(&fixture).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_whose_paste_is_alive_erases_nothing_and_is_dropped_only_after_erase_within() {
    let fixture = Fixture::new().await;
    let row = fixture.append_paste(1, b"alive", None).await;
    for hours_ago in [23, 25] {
        let due = Period::seconds(hours_ago * 3600).before(time::now());
        fixture.pipeline.stores.index.queue_erasure(row.erasure(due)).await.unwrap();
    }

    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(traces(&fixture, &row).await, [true, true, false]);
    assert_eq!(queued(&fixture).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gone_paste_that_the_log_must_still_hold_is_overdue_until_it_is_trimmed() {
    let fixture = Fixture::with(|settings| settings.pastes.erase_within = Period(Duration::from_millis(1))).await;
    FlowManager(&fixture.pipeline.stores).pause(&name("pastes")).await.unwrap();
    let row = fixture.append_paste(1, b"gone", Some(time::now())).await;

    let refusal = fixture.pipeline.maintain().await.unwrap_err().to_string();
    assert!(refusal.contains("still holds") && refusal.contains("`pastes` is paused"), "{refusal}");
    assert_eq!(fixture.pipeline.monitor().status().await.unwrap().overdue_erasures, 1);

    FlowManager(&fixture.pipeline.stores).resume(&name("pastes")).await.unwrap();
    fixture.pipeline.maintain().await.unwrap();
    assert_eq!(traces(&fixture, &row).await, [false; 3]);
    assert_eq!(fixture.pipeline.monitor().status().await.unwrap().overdue_erasures, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn running_workers_erase_an_expired_paste_by_themselves() {
    let fixture = Fixture::with(|settings| settings.pastes.erase_within = Period::seconds(2)).await;
    let row = fixture.append_paste(1, b"brief", Some(time::now() + Duration::from_secs(2))).await;
    let _workers = fixture.start_workers();
    let erased = async {
        while traces(&fixture, &row).await != [false; 3] {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), erased).await.expect("the paste is erased");
}

/// Removed pastes whose records a paused flow keeps in the log. The first erasures fail, and each counts the number down.
async fn backlog_of(pastes: i64, failures: i64) -> (Fixture, Vec<PasteRow>, Arc<AtomicI64>) {
    let (mut fixture, mut rows, failures) = (Fixture::new().await, Vec::new(), Arc::new(AtomicI64::new(failures)));
    FlowManager(&fixture.pipeline.stores).pause(&name("pastes")).await.unwrap();
    for id in 1..=pastes {
        let mut row = fixture.append_paste(id, b"gone", None).await;
        // Each is of a second of its own, and so in no other paste's pack.
        row.paste.created_at -= Duration::from_secs(id.unsigned_abs());
        fixture.pipeline.stores.index.insert(&row).await.unwrap();
        store_pack(&fixture.pipeline.stores, &[Unstored { row: row.clone(), body: "gone".into() }], 1).await.unwrap();
        rows.push(row);
    }
    let workers = fixture.start_only(&["paste-writer"]);
    fixture.caught_up("paste-writer").await;
    workers.stop().await;
    for row in &rows {
        assert!(lifecycle::remove(&*fixture.pipeline.stores.index, row).await.unwrap());
    }
    let left = failures.clone();
    fixture.before_each_write(move || {
        let fails = left.fetch_sub(1, Relaxed) > 0;
        async move { if fails { Err(StoreError::refused("this object is locked")) } else { Ok(()) } }
    });
    (fixture, rows, failures)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_erasure_that_fails_keeps_no_later_one_from_its_turn() {
    let (fixture, rows, _) = backlog_of(40, 1).await;

    assert!(fixture.pipeline.maintain().await.unwrap_err().to_string().contains("this object is locked"));

    let objects = join_all(rows.iter().map(async |row| traces(&fixture, row).await[0])).await;
    assert_eq!(objects.into_iter().filter(|&is_there| is_there).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_erased_and_waits_for_the_log_is_not_erased_again_on_each_pass() {
    let (fixture, _, countdown) = backlog_of(5, 0).await;
    for _ in 0..3 {
        assert!(fixture.pipeline.maintain().await.unwrap_err().to_string().contains("still holds"));
    }
    assert_eq!(-countdown.load(Relaxed), 5);
}
