//! What every implementation of `Blobs` does.

use bytes::Bytes;
use futures::future::try_join_all;
use spillway_domain::Stores;
use spillway_domain::key::PasteKey;
use spillway_domain::paste::MAX_PASTE_BYTES;

use crate::site::unique_key;

on_both_profiles!(
    shared: a_full_body_reads_back_byte_for_byte_despite_later_writes,
    the_first_of_racing_writes_stands,
    no_late_write_undoes_an_erasure,
    keys_that_differ_by_case_are_apart,
);

async fn a_full_body_reads_back_byte_for_byte_despite_later_writes(Stores { blobs, .. }: Stores) {
    let (key, body) = (unique_key(), (0..=255).cycle().take(MAX_PASTE_BYTES).collect::<Bytes>());
    assert_eq!(blobs.get(key).await.unwrap(), None);
    blobs.put_if_absent(key, body.clone()).await.unwrap();
    // A server may refuse these before it has read them.
    for _ in 0..8 {
        blobs.put_if_absent(key, vec![0; MAX_PASTE_BYTES].into()).await.unwrap();
    }
    blobs.reclaim().await.unwrap();
    assert!(blobs.get(key).await.unwrap() == Some(body));
}

async fn the_first_of_racing_writes_stands(Stores { blobs, .. }: Stores) {
    let key = unique_key();
    let write_and_read = async |writer: usize| {
        blobs.put_if_absent(key, format!("writer {writer}").into()).await?;
        blobs.get(key).await
    };
    let seen = try_join_all((0..8).map(write_and_read)).await.unwrap();
    assert!(seen[0].is_some() && seen.iter().all(|body| *body == seen[0]), "{seen:?}");
}

async fn no_late_write_undoes_an_erasure(Stores { blobs, .. }: Stores) {
    let (stored, never_stored) = (unique_key(), unique_key());
    blobs.put_if_absent(stored, "text".into()).await.unwrap();
    for key in [stored, never_stored] {
        blobs.erase(key).await.unwrap();
        blobs.reclaim().await.unwrap();
        blobs.put_if_absent(key, "text".into()).await.unwrap();
        assert_eq!(blobs.get(key).await.unwrap(), None);
    }
}

async fn keys_that_differ_by_case_are_apart(Stores { blobs, .. }: Stores) {
    let lower = unique_key();
    let upper: PasteKey = lower.as_str().to_uppercase().parse().unwrap();
    blobs.put_if_absent(lower, "lower".into()).await.unwrap();
    blobs.put_if_absent(upper, "upper".into()).await.unwrap();
    blobs.erase(lower).await.unwrap();
    assert_eq!(blobs.get(upper).await.unwrap().unwrap(), "upper");
}
