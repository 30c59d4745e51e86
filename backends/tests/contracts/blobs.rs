//! What every implementation of `Blobs` does.

use bytes::Bytes;
use futures::future::try_join_all;
use spillway_domain::Stores;
use spillway_domain::lifecycle::{self, store_body};
use spillway_domain::paste::{MAX_PASTE_BYTES, Paste, PasteKey, checksum};
use spillway_domain::stores::blobs::Put;

use crate::assertions::{assert_says, refusal};
use crate::fixtures::{plain_row, unique_key};

on_both_profiles!(
    shared: a_full_body_reads_back_byte_for_byte_despite_later_writes,
    the_first_of_racing_writes_wins,
    no_late_write_undoes_an_erasure,
    keys_that_differ_by_case_are_apart,
    a_body_counts_as_stored_only_with_its_own_checksum,
);

async fn a_full_body_reads_back_byte_for_byte_despite_later_writes(Stores { blobs, .. }: Stores) {
    let (key, body) = (unique_key(), (0..=255).cycle().take(MAX_PASTE_BYTES).collect::<Bytes>());
    assert_eq!(blobs.get(key).await.unwrap(), None);
    assert_eq!(blobs.put_if_absent(key, body.clone()).await.unwrap(), Put::Stored);
    // A server may refuse these before it has read them.
    for _ in 0..8 {
        assert_eq!(blobs.put_if_absent(key, vec![0; MAX_PASTE_BYTES].into()).await.unwrap(), Put::AlreadyThere);
    }
    blobs.reclaim().await.unwrap();
    assert!(blobs.get(key).await.unwrap() == Some(body));
}

async fn the_first_of_racing_writes_wins(Stores { blobs, .. }: Stores) {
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
        assert!(!blobs.is_erased(key).await.unwrap());
        blobs.erase(key).await.unwrap();
        blobs.reclaim().await.unwrap();
        blobs.put_if_absent(key, "text".into()).await.unwrap();
        assert_eq!(blobs.get(key).await.unwrap(), None);
        assert!(blobs.is_erased(key).await.unwrap());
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

async fn a_body_counts_as_stored_only_with_its_own_checksum(stores: Stores) {
    let Stores { blobs, index, .. } = &stores;
    for (existing, is_removed) in [("an earlier paste", false), ("", false), ("", true)] {
        let row = plain_row();
        index.insert(&row).await.unwrap();
        blobs.replace(row.paste.key, existing.into()).await.unwrap();
        if is_removed {
            lifecycle::remove(&*stores.index, &row).await.unwrap();
        }
        store_body(&stores, &row.paste, "text".into()).await.unwrap();
        assert_eq!(blobs.get(row.paste.key).await.unwrap(), (!is_removed).then_some("text".into()));
    }

    let row = plain_row();
    index.insert(&row).await.unwrap();
    store_body(&stores, &row.paste, "text".into()).await.unwrap();
    let rival = Paste { checksum: checksum(b"other"), ..row.paste.clone() };
    assert_says(&refusal(store_body(&stores, &rival, "other".into()).await), "two pastes have the id");
    assert_eq!(blobs.get(row.paste.key).await.unwrap().unwrap(), "text");
}
