use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use spillway_domain::lifecycle::{Unstored, store_pack};
use spillway_domain::{StoreError, time};

use crate::fixture::Fixture;

/// From now on the blobs take only this many writes. Returns the count of those that are tried.
fn fail_after(fixture: &mut Fixture, writes: usize) -> Arc<AtomicUsize> {
    let tried = Arc::new(AtomicUsize::new(0));
    let count = tried.clone();
    fixture.before_each_write(move || {
        let fails = count.fetch_add(1, Relaxed) >= writes;
        async move { if fails { Err(StoreError::unavailable("S3", "it did not answer in time")) } else { Ok(()) } }
    });
    tried
}

#[tokio::test(flavor = "multi_thread")]
async fn the_paste_writer_keeps_its_progress_up_to_a_failed_write_and_no_further() {
    let mut fixture = Fixture::new().await;
    fail_after(&mut fixture, 1);
    // The third expires, so it goes into the second pack.
    for id in 1..=4 {
        fixture.append_paste(id, b"text", (id == 3).then(|| time::now() + Duration::from_hours(1))).await;
    }
    let _workers = fixture.start_workers();
    // A status reads the offsets and the cause at different moments.
    fixture.until("paste-writer", |status| status.cause.is_some() && status.lag < Some(4)).await;
    assert_eq!(fixture.status("paste-writer").await.lag, Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sweep_gives_up_on_a_store_that_is_down_without_trying_every_entry() {
    const ENTRIES: u64 = 300;
    let mut fixture = Fixture::new().await;
    let stores = &fixture.pipeline.stores;
    let store_expired = async |id: u64| {
        let mut row = fixture.append_paste(id.cast_signed(), b"expired", Some(time::now())).await;
        // Each is of a second of its own, so no two share an edit.
        row.paste.created_at -= Duration::from_secs(id);
        stores.index.insert(&row).await.unwrap();
        store_pack(stores, &[Unstored { row, body: "expired".into() }], 1).await.unwrap();
    };
    futures::future::join_all((1..=ENTRIES).map(store_expired)).await;
    let erasures_tried = fail_after(&mut fixture, 0);

    assert!(fixture.pipeline.maintain().await.unwrap_err().to_string().contains("S3 is unavailable"));
    assert!((1..ENTRIES as usize).contains(&erasures_tried.load(Relaxed)));
}
