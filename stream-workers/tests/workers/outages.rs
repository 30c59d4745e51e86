use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spillway_domain::{StoreError, time};

use crate::fixture::Fixture;

/// It fails to store the body `unlucky`, and fails every erasure. Returns the count of those too.
async fn ailing_rig() -> (Fixture, Arc<AtomicUsize>) {
    let mut fixture = Fixture::with(|settings| settings.writer.concurrency = NonZeroUsize::MIN).await;
    let erasures_tried = Arc::new(AtomicUsize::new(0));
    let count = erasures_tried.clone();
    fixture.before_each_write(move |body| {
        count.fetch_add(body.is_empty().into(), Relaxed);
        let fails = body.is_empty() || body == "unlucky";
        async move { if fails { Err(StoreError::unavailable("S3", "it did not answer in time")) } else { Ok(()) } }
    });
    (fixture, erasures_tried)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_paste_writer_keeps_its_progress_up_to_a_failed_write_and_no_further() {
    let (fixture, _) = ailing_rig().await;
    for (id, body) in (1..).zip(["first", "second", "unlucky", "fourth"]) {
        fixture.append_paste(id, body.as_bytes(), None).await;
    }
    let _workers = fixture.start_workers();
    // A status reads the offsets and the cause at different moments.
    fixture.until("paste-writer", |status| status.cause.is_some() && status.lag < Some(4)).await;
    assert_eq!(fixture.status("paste-writer").await.lag, Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sweep_gives_up_on_a_store_that_is_down_without_trying_every_entry() {
    const ENTRIES: i64 = 300;
    let (fixture, erasures_tried) = ailing_rig().await;
    futures::future::join_all((1..=ENTRIES).map(|id| fixture.append_paste(id, b"expired", Some(time::now())))).await;

    assert!(fixture.pipeline.maintain().await.unwrap_err().to_string().contains("S3 is unavailable"));
    assert!((1..ENTRIES as usize).contains(&erasures_tried.load(Relaxed)));
}
