use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::blobs::Blobs;
use spillway_domain::key::PasteKey;
use spillway_domain::{StoreError, StoreResult, time};

use crate::rig::Rig;

/// Fails to store the body `unlucky`, and fails every erasure.
struct Ailing {
    blobs: Arc<dyn Blobs>,
    erasures_tried: AtomicUsize,
}

#[async_trait]
impl Blobs for Ailing {
    async fn put_if_absent(&self, key: PasteKey, body: Bytes) -> StoreResult<()> {
        if body == "unlucky" { Err(timed_out()) } else { self.blobs.put_if_absent(key, body).await }
    }

    async fn get(&self, key: PasteKey) -> StoreResult<Option<Bytes>> {
        self.blobs.get(key).await
    }

    async fn erase(&self, _: PasteKey) -> StoreResult<()> {
        self.erasures_tried.fetch_add(1, Relaxed);
        Err(timed_out())
    }

    async fn reclaim(&self) -> StoreResult<()> {
        self.blobs.reclaim().await
    }
}

fn timed_out() -> StoreError {
    StoreError::unavailable("S3", "it did not answer in time")
}

async fn ailing_rig() -> (Rig, Arc<Ailing>) {
    let mut rig = Rig::with(|settings| settings.writer.concurrency = NonZeroUsize::MIN).await;
    let ailing = Arc::new(Ailing { blobs: rig.pipeline.stores.blobs.clone(), erasures_tried: AtomicUsize::new(0) });
    rig.pipeline.stores.blobs = ailing.clone();
    (rig, ailing)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_paste_writer_keeps_its_progress_up_to_a_failed_write_and_no_further() {
    let (rig, _) = ailing_rig().await;
    for (id, body) in (1..).zip(["first", "second", "unlucky", "fourth"]) {
        rig.append_paste(id, body.as_bytes(), None).await;
    }
    let _workers = rig.start_workers();
    rig.until("paste-writer", |status| status.cause.is_some()).await;
    assert_eq!(rig.status("paste-writer").await.lag, Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sweep_gives_up_on_a_store_that_is_down_without_trying_every_entry() {
    const ENTRIES: i64 = 300;
    let (rig, ailing) = ailing_rig().await;
    futures::future::join_all((1..=ENTRIES).map(|id| rig.append_paste(id, b"expired", Some(time::now())))).await;

    assert!(rig.pipeline.maintain().await.unwrap_err().to_string().contains("S3 is unavailable"));
    assert!((1..ENTRIES as usize).contains(&ailing.erasures_tried.load(Relaxed)));
}
