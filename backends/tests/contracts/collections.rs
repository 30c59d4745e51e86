//! What every implementation of `Index` does with documents.

use std::time::Duration;

use futures::future::try_join_all;
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::{Collection, Index};
use spillway_domain::{StoreError, StoreResult, Stores};

use crate::assertions::wait_until;
use crate::fixtures::unique_name;

on_both_profiles!(
    shared: a_swap_needs_the_current_document,
    racing_updates_each_count_once,
    a_deleted_document_is_absent_and_can_be_made_again,
    one_of_racing_deletes_wins,
    a_document_expires_after_its_ttl,
    a_collection_lists_its_own_documents,
    only_a_withdrawn_document_reads_as_absent,
);

async fn is_listed(index: &dyn Index, collection: Collection, name: &str) -> bool {
    index.all(collection).await.unwrap().iter().any(|(listed, _)| listed == name)
}

async fn a_swap_needs_the_current_document(Stores { index, .. }: Stores) {
    let name = unique_name();
    let swap = async |old, new| index.swap(Collection::Users, &name, old, new, None).await.unwrap();
    assert!(!swap(Some("0"), "1").await);
    assert!(swap(None, "1").await);
    assert!(!swap(None, "1").await, "the same text from another writer is no win");
    assert!(!swap(Some("0"), "2").await);
    assert!(swap(Some("1"), "2").await);
    assert_eq!(index.get(Collection::Users, &name).await.unwrap().unwrap(), "2");
}

async fn racing_updates_each_count_once(Stores { index, .. }: Stores) {
    let name = unique_name();
    let count_up = |count: &mut u32| {
        *count += 1;
        StoreResult::Ok(*count)
    };
    let counter = Documents::new(Collection::System, "").named(&name);
    let mut seen = try_join_all((0..12).map(|_| counter.update(&*index, count_up))).await.unwrap();
    seen.sort();
    assert_eq!(seen, Vec::from_iter(1..=12));
}

async fn a_deleted_document_is_absent_and_can_be_made_again(Stores { index, .. }: Stores) {
    for ttl in [None, Some(Duration::from_secs(3600))] {
        let name = unique_name();
        assert!(!discard(&*index, Collection::ApiKeys, &name).await.unwrap());
        assert!(index.swap(Collection::ApiKeys, &name, None, "1", ttl).await.unwrap());
        assert!(!index.delete(Collection::ApiKeys, &name, "2").await.unwrap());
        assert!(index.delete(Collection::ApiKeys, &name, "1").await.unwrap());

        assert_eq!(index.get(Collection::ApiKeys, &name).await.unwrap(), None);
        assert!(!is_listed(&*index, Collection::ApiKeys, &name).await);
        assert!(!index.swap(Collection::ApiKeys, &name, Some("1"), "2", ttl).await.unwrap());
        assert!(index.swap(Collection::ApiKeys, &name, None, "3", ttl).await.unwrap());
        assert_eq!(index.get(Collection::ApiKeys, &name).await.unwrap().unwrap(), "3");
    }
}

async fn one_of_racing_deletes_wins(Stores { index, .. }: Stores) {
    let name = unique_name();
    assert!(index.swap(Collection::Sessions, &name, None, "1", None).await.unwrap());
    let won = try_join_all((0..6).map(|_| discard(&*index, Collection::Sessions, &name))).await.unwrap();
    assert_eq!(won.into_iter().filter(|won| *won).count(), 1);
}

async fn a_document_expires_after_its_ttl(Stores { index, .. }: Stores) {
    let (name, lasting, second) = (unique_name(), unique_name(), Some(Duration::from_secs(1)));
    index.put(Collection::Notices, &lasting, "1", second).await.unwrap();
    index.put(Collection::Notices, &lasting, "2", Some(Duration::from_secs(60))).await.unwrap();
    assert!(index.swap(Collection::Salts, &name, None, "1", second).await.unwrap());
    wait_until("the document expires", async || index.get(Collection::Salts, &name).await.unwrap().is_none()).await;

    assert!(!is_listed(&*index, Collection::Salts, &name).await);
    assert!(index.swap(Collection::Salts, &name, None, "2", None).await.unwrap());
    index.reclaim().await.unwrap();
    assert_eq!(index.get(Collection::Notices, &lasting).await.unwrap().unwrap(), "2");
}

/// No other test makes a report.
async fn a_collection_lists_its_own_documents(Stores { index, .. }: Stores) {
    let expected: Vec<_> = (10..40).map(|n| (format!("report '{n}'"), n.to_string())).collect();
    for (name, document) in &expected {
        assert!(index.swap(Collection::Reports, name, None, document, None).await.unwrap());
    }
    assert!(index.swap(Collection::Claims, &expected[0].0, None, "0", None).await.unwrap());
    let mut found = index.all(Collection::Reports).await.unwrap();
    found.sort();
    assert_eq!(found, expected);
}

async fn only_a_withdrawn_document_reads_as_absent(Stores { index, .. }: Stores) {
    let name = unique_name();
    let document = |collection| Documents::<u8>::new(collection, "").named(&name);
    for (new, expected) in [(Some(&7), Some(7)), (None, None)] {
        document(Collection::Notices).put(&*index, new, Duration::from_secs(60)).await.unwrap();
        assert_eq!(document(Collection::Notices).get(&*index).await, Ok(expected));
    }
    assert!(index.swap(Collection::Claims, &name, None, "null", None).await.unwrap());
    assert!(matches!(document(Collection::Claims).get(&*index).await, Err(StoreError::Refused(_))));
}

async fn discard(index: &dyn Index, collection: Collection, name: &str) -> StoreResult<bool> {
    Documents::<u8>::new(collection, "").named(name).discard(index).await
}
