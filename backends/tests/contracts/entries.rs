//! What every implementation of `Index` and `Blobs` does for a backup and a restore.

use std::collections::HashSet;
use std::time::Duration;

use spillway_domain::paste::{Head, PasteKey};
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::index::entries::{Entry, PAGE_ENTRIES, Table};
use spillway_domain::stores::index::{Collection, Index, Listing, PasteState};
use spillway_domain::{Stores, Visibility, pack, time};

use crate::fixtures::{at, erase, packed, plain_row, unique_key, unique_name};

on_both_profiles!(
    shared: imported_entries_are_exported_and_obeyed_and_can_be_discarded,
    an_export_of_several_pages_has_each_entry_once,
    a_packs_tag_changes_with_its_contents_and_a_draft_has_none,
);

/// Other tests share the index, so only the entries whose names have one of `parts` count.
async fn exported(index: &dyn Index, parts: &[&str]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for table in Table::IN_READING_ORDER {
        let mut page = index.export(table, None).await.unwrap();
        entries.append(&mut page.entries);
        while let Some(after) = page.next {
            page = index.export(table, Some(after)).await.unwrap();
            entries.append(&mut page.entries);
        }
    }
    entries.retain(|entry| parts.iter().any(|part| entry.name().contains(part)));
    entries
}

fn document(collection: Collection, name: String, seconds: Option<u64>) -> Entry {
    Entry::Document { collection, name, json: "1".into(), ttl: seconds.map(Duration::from_secs) }
}

async fn imported_entries_are_exported_and_obeyed_and_can_be_discarded(Stores { index, .. }: Stores) {
    let (mut row, removed, name) = (plain_row(), unique_key(), unique_name());
    let (key, owner): (PasteKey, _) = (row.paste.key, Listing::OwnedBy(name.parse().unwrap()));
    (row.paste.owner, row.paste.title) = (name.parse().ok(), Some("title".into()));
    row.paste.visibility = Visibility::Private;
    let entries = [
        Entry::Removal { key: removed, nonce: 7 },
        Entry::Head { key, head: Head::unedited(key) },
        Entry::Paste(row.clone().into()),
        Entry::Erasure(row.erasure(at(1 << 56))),
        Entry::Access { key, at: time::now() },
        document(Collection::ApiKeys, name.clone(), None),
    ];
    let names = [key.as_str(), removed.as_str(), &name];
    for _ in 0..2 {
        index.import(&entries).await.unwrap();
        assert_eq!(exported(&*index, &names).await, entries);
        assert_eq!(index.list(&owner, None, 9).await.unwrap().len(), 1);
        index.discard(&entries).await.unwrap();
        assert_eq!(exported(&*index, &names).await, []);
        assert_eq!(index.list(&owner, None, 9).await.unwrap(), []);
    }

    index.import(&entries).await.unwrap();
    row.paste.title = None;
    index
        .import(&[Entry::Paste(row.clone().into()), document(Collection::Salts, name.clone(), Some(500))])
        .await
        .unwrap();
    row.head = Some(Head::unedited(key));
    assert_eq!(index.find(key).await.unwrap(), PasteState::Stored(row.into()));
    let Some(Entry::Document { ttl: Some(ttl), .. }) = exported(&*index, &names).await.pop() else { panic!("no salt") };
    assert!((400..=501).contains(&ttl.as_secs()), "{ttl:?}");
    assert_eq!([index.remove(removed, 8).await, index.remove(key, 8).await], [Ok(false), Ok(true)]);
    assert!(index.swap(Collection::ApiKeys, &name, Some("1"), "2", None).await.unwrap());
    assert_eq!(index.get(Collection::ApiKeys, &name).await.unwrap().unwrap(), "2");
}

async fn an_export_of_several_pages_has_each_entry_once(Stores { index, .. }: Stores) {
    let (row, name) = (plain_row(), unique_name());
    let pair = |number: usize| {
        [
            Entry::Erasure(row.erasure(at((1 << 56) + number as i64))),
            document(Collection::Claims, format!("{name}\"{number}"), None),
        ]
    };
    let entries: Vec<_> = (0..=PAGE_ENTRIES).flat_map(pair).collect();
    index.import(&entries).await.unwrap();
    let found = exported(&*index, &[row.paste.key.as_str(), &name]).await;
    assert_eq!(found.len(), entries.len());
    assert!(HashSet::<_>::from_iter(&found) == HashSet::from_iter(&entries));
}

async fn a_packs_tag_changes_with_its_contents_and_a_draft_has_none(stores: Stores) {
    let rows = packed(&stores, ["one", "two"]).await;
    let (blobs, name) = (&stores.blobs, rows[0].place.unwrap().pack);
    blobs.begin(pack::PackName::random(name.kind(), name.start(), name.start())).await.unwrap();
    assert_eq!(blobs.tags(name.hour).await.unwrap().len(), 1);
    let tag = async || blobs.tags(name.hour).await.unwrap().into_iter().find(|it| it.0 == name).unwrap().1;
    let first = tag().await;
    assert_eq!(tag().await, first);
    erase(&stores, &rows[1]).await.unwrap();
    let erased = tag().await;
    let contents = pack::encode(&[(rows[0].paste.key, Some(b"other"))]);
    blobs.import(Object::Pack(name), contents.clone()).await.unwrap();
    assert_eq!(blobs.read(Object::Pack(name), 0..u32::MAX).await.unwrap().unwrap(), contents);
    assert_eq!(HashSet::from([first, erased, tag().await]).len(), 3);
}
