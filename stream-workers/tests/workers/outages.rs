use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spillway_domain::{StoreError, time};

use crate::rig::Rig;

/// It fails to store the body `unlucky`, and fails every erasure. Returns the count of those too.
async fn ailing_rig() -> (Rig, Arc<AtomicUsize>) {
    let mut rig = Rig::with(|settings| settings.writer.concurrency = NonZeroUsize::MIN).await;
    let erasures_tried = Arc::new(AtomicUsize::new(0));
    let count = erasures_tried.clone();
    rig.before_each_write(move |body| {
        count.fetch_add(body.is_empty().into(), Relaxed);
        let fails = body.is_empty() || body == "unlucky";
        async move { if fails { Err(StoreError::unavailable("S3", "it did not answer in time")) } else { Ok(()) } }
    });
    (rig, erasures_tried)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_paste_writer_keeps_its_progress_up_to_a_failed_write_and_no_further() {
    let (rig, _) = ailing_rig().await;
    for (id, body) in (1..).zip(["first", "second", "unlucky", "fourth"]) {
        rig.append_paste(id, body.as_bytes(), None).await;
    }
    let _workers = rig.start_workers();
    // A status reads the offsets and the cause at different moments.
    rig.until("paste-writer", |status| status.cause.is_some() && status.lag < Some(4)).await;
    assert_eq!(rig.status("paste-writer").await.lag, Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sweep_gives_up_on_a_store_that_is_down_without_trying_every_entry() {
    const ENTRIES: i64 = 300;
    let (rig, erasures_tried) = ailing_rig().await;
    futures::future::join_all((1..=ENTRIES).map(|id| rig.append_paste(id, b"expired", Some(time::now())))).await;

    assert!(rig.pipeline.maintain().await.unwrap_err().to_string().contains("S3 is unavailable"));
    assert!((1..ENTRIES as usize).contains(&erasures_tried.load(Relaxed)));
}
