//! What every implementation of `Index` does with pastes.

use futures::future::try_join_all;
use spillway_domain::pack::{PackKind, PackName, Place};
use spillway_domain::paste::{Head, RevisionOf};
use spillway_domain::stores::index::{Erasure, Index, ListEntry, Listing, PasteRow, PasteState};
use spillway_domain::stores::log::Position;
use spillway_domain::{Stores, UserName, Visibility, time};

use crate::fixtures::{at, plain_row, unique_key, unique_name};

const HOUR: i64 = 3_600_000_000;
const SOME_DAY: i64 = 1_700_000_000_000_001;

on_both_profiles!(
    shared: a_row_reads_back_as_it_was_written,
    the_latest_place_is_kept_until_the_row_is_erased,
    every_rows_key_comes_once_in_pages,
    one_of_racing_removals_wins,
    no_late_write_undoes_an_erasure,
    one_of_racing_swaps_moves_a_head_and_none_does_after_the_removal,
    no_late_write_brings_back_the_first_revisions_title,
    an_owners_list_pages_newest_first_across_hours,
    the_public_list_holds_no_unlisted_private_or_burn_paste,
    erasures_come_in_order_once_due_until_finished,
    the_latest_access_is_kept_in_any_order,
);

fn owned_by(owner: &UserName, created_at: i64) -> PasteRow {
    let mut row = plain_row();
    (row.paste.owner, row.paste.created_at) = (Some(owner.clone()), at(created_at));
    row
}

async fn a_row_reads_back_as_it_was_written(Stores { index, .. }: Stores) {
    let mut full = owned_by(&unique_name().parse().unwrap(), SOME_DAY);
    (full.paste.title, full.paste.syntax) = (Some("'naïve'; -- 題".into()), Some("c++".into()));
    (full.paste.visibility, full.paste.burn) = (Visibility::Private, true);
    (full.paste.id, full.paste.expires_at) = (1 << 41, Some(at(SOME_DAY + 1)));
    (full.paste.is_encrypted, full.paste.files_size) = (true, Some(u32::MAX));
    full.paste.revision_of = Some(RevisionOf { paste: unique_key(), number: 7 });
    for row in [plain_row(), full] {
        assert_eq!(index.find(row.paste.key).await.unwrap(), PasteState::Unknown);
        index.insert(&row).await.unwrap();
        index.insert(&row).await.unwrap();
        assert_eq!(index.find(row.paste.key).await.unwrap(), PasteState::Stored(row.into()));
    }
}

async fn the_latest_place_is_kept_until_the_row_is_erased(Stores { index, .. }: Stores) {
    let uploaded = plain_row();
    let (key, created_at) = (uploaded.paste.key, uploaded.paste.created_at);
    let placed = |offset| PasteRow {
        place: Some(Place { pack: PackName::random(PackKind::Uploads, created_at, created_at), offset }),
        ..uploaded.clone()
    };
    for row in [placed(9), placed(1)] {
        index.record_places(std::slice::from_ref(&row)).await.unwrap();
        index.insert(&uploaded).await.unwrap();
        assert_eq!(index.find(key).await.unwrap(), PasteState::Stored(row.into()));
    }
    index.remove(key, 1).await.unwrap();
    assert_eq!(index.created_at(key).await.unwrap(), Some(created_at));
    index.erase(key).await.unwrap();
    index.record_places(&[placed(5)]).await.unwrap();
    assert_eq!(index.created_at(key).await.unwrap(), None);
}

async fn one_of_racing_swaps_moves_a_head_and_none_does_after_the_removal(Stores { index, .. }: Stores) {
    let row = plain_row();
    let key = row.paste.key;
    index.insert(&row).await.unwrap();
    let rivals = [(); 4].map(|()| Head::unedited(key).with(2, unique_key()).unwrap());
    // A swap that fails is tried again, as its callers do.
    while index.head(key).await.unwrap().is_none() {
        let won = try_join_all(rivals.iter().map(|head| index.swap_head(key, None, head))).await.unwrap();
        assert!(won.iter().filter(|&&won| won).count() <= 1, "{won:?}");
    }
    let head = index.head(key).await.unwrap();
    assert_eq!(index.find(key).await.unwrap(), PasteState::Stored(PasteRow { head: head.clone(), ..row }.into()));

    let (second, third) = (head.clone().unwrap(), head.unwrap().with(3, unique_key()).unwrap());
    assert!(rivals.contains(&second) && !index.swap_head(key, None, &third).await.unwrap());
    assert!(index.swap_head(key, Some(&second), &third).await.unwrap());
    assert!(index.remove(key, 1).await.unwrap() && !index.swap_head(key, Some(&third), &second).await.unwrap());
    index.erase(key).await.unwrap();
    assert_eq!((index.find(key).await.unwrap(), index.head(key).await.unwrap()), (PasteState::Removed, Some(third)));
}

async fn no_late_write_brings_back_the_first_revisions_title(Stores { index, .. }: Stores) {
    let mut row = plain_row();
    let (key, created_at) = (row.paste.key, row.paste.created_at);
    row.paste.title = Some("a secret".into());
    index.insert(&row).await.unwrap();
    index.erase_first_revision(key).await.unwrap();
    index.insert(&row).await.unwrap();
    row.place = Some(Place { pack: PackName::random(PackKind::Uploads, created_at, created_at), offset: 1 });
    index.record_places(std::slice::from_ref(&row)).await.unwrap();
    (row.paste.title, row.paste.checksum) = Default::default();
    assert_eq!(index.find(key).await.unwrap(), PasteState::Stored(row.into()));
}

async fn every_rows_key_comes_once_in_pages(Stores { index, .. }: Stores) {
    let rows = [(); 25].map(|()| plain_row());
    try_join_all(rows.iter().map(|row| index.insert(row))).await.unwrap();
    let mut keys = Vec::new();
    while let page @ [_, ..] = &index.keys(keys.last().copied(), 10).await.unwrap()[..] {
        assert!(page.len() <= 10);
        keys.extend(page);
    }
    for row in rows {
        assert_eq!(keys.iter().filter(|&&key| key == row.paste.key).count(), 1);
    }
}

async fn one_of_racing_removals_wins(Stores { index, .. }: Stores) {
    let row = plain_row();
    index.insert(&row).await.unwrap();
    let won = try_join_all((0..32).map(|nonce| index.remove(row.paste.key, nonce))).await.unwrap();
    let winners: Vec<i64> = (0..).zip(won).filter(|(_, won)| *won).map(|(nonce, _)| nonce).collect();
    assert_eq!(winners.len(), 1);
    assert!(index.remove(row.paste.key, winners[0]).await.unwrap(), "the winner's retry still wins");
    assert_eq!(index.find(row.paste.key).await.unwrap(), PasteState::Removed);
}

async fn no_late_write_undoes_an_erasure(Stores { index, .. }: Stores) {
    let owner: UserName = unique_name().parse().unwrap();
    // The second comes from a node whose clock is a day ahead.
    let (removed, expired) = (owned_by(&owner, SOME_DAY), owned_by(&owner, time::now().as_microsecond() + 24 * HOUR));
    for row in [&removed, &expired] {
        index.insert(row).await.unwrap();
        index.record_accesses(&[(row.paste.key, time::now())]).await.unwrap();
    }
    assert!(index.remove(removed.paste.key, 1).await.unwrap());
    for row in [&removed, &expired] {
        index.erase(row.paste.key).await.unwrap();
        index.reclaim().await.unwrap();
        index.insert(row).await.unwrap();
        index.record_accesses(&[(row.paste.key, time::now())]).await.unwrap();
        assert_eq!(index.last_access(row.paste.key).await.unwrap(), None);
    }
    assert_eq!(index.find(removed.paste.key).await.unwrap(), PasteState::Removed);
    assert!(!matches!(index.find(expired.paste.key).await.unwrap(), PasteState::Stored(_)));
    assert_eq!(index.list(&Listing::OwnedBy(owner), None, 10).await.unwrap(), []);
}

async fn an_owners_list_pages_newest_first_across_hours(Stores { index, .. }: Stores) {
    let owner: UserName = unique_name().parse().unwrap();
    // Three at one moment, then more hours than Cassandra looks up at once.
    let times = [0, 0, 0, 1].into_iter().chain((1..70).map(|step| step * 5 * HOUR));
    let rows: Vec<_> = times.map(|since| owned_by(&owner, SOME_DAY + since)).collect();
    try_join_all(rows.iter().map(|row| index.insert(row))).await.unwrap();
    index.insert(&owned_by(&unique_name().parse().unwrap(), SOME_DAY)).await.unwrap();

    let mut expected: Vec<_> =
        rows.iter().map(|row| ListEntry { created_at: row.paste.created_at, key: row.paste.key }).collect();
    expected.sort_by(|a, b| b.cmp(a));
    let listing = Listing::OwnedBy(owner);
    let first = index.list(&listing, None, 71).await.unwrap();
    assert_eq!(first, expected[..71]);
    assert_eq!(index.list(&listing, first.last().copied(), 71).await.unwrap(), expected[71..]);
}

/// No other test makes a public paste.
async fn the_public_list_holds_no_unlisted_private_or_burn_paste(Stores { index, .. }: Stores) {
    let kinds = [
        (Visibility::Public, false),
        (Visibility::Public, true),
        (Visibility::Unlisted, false),
        (Visibility::Private, false),
    ];
    let rows = kinds.map(|kind| {
        let mut row = plain_row();
        (row.paste.visibility, row.paste.burn) = kind;
        row
    });
    try_join_all(rows.iter().map(|row| index.insert(row))).await.unwrap();
    let listed = index.list(&Listing::Public, None, 10).await.unwrap();
    assert_eq!(listed, [ListEntry { created_at: rows[0].paste.created_at, key: rows[0].paste.key }]);
}

/// No other test queues an erasure.
async fn erasures_come_in_order_once_due_until_finished(Stores { index, .. }: Stores) {
    let entry = |due| Erasure {
        due: at(due),
        key: unique_key(),
        position: Position { partition: 1, offset: due },
        orphan_created_at: (due == 1).then(|| at(7)),
        is_first_revision: due == 1,
    };
    let mut due: Vec<_> = [1, SOME_DAY - 30 * HOUR].into_iter().chain([SOME_DAY; 20]).map(entry).collect();
    due.sort();
    let not_yet = entry(SOME_DAY + 1);
    for &entry in due.iter().rev().chain([&not_yet, &due[0]]) {
        index.queue_erasure(entry).await.unwrap();
    }
    assert_eq!(all_due(&*index, SOME_DAY).await, due);

    try_join_all(due.iter().map(|&entry| index.finish_erasure(entry))).await.unwrap();
    assert_eq!(all_due(&*index, SOME_DAY + 1).await, [not_yet]);
    index.queue_erasure(due[1]).await.unwrap();
    assert_eq!(all_due(&*index, SOME_DAY).await, [due[1]], "an entry behind the sweeper is found");
}

async fn all_due(index: &dyn Index, until: i64) -> Vec<Erasure> {
    const PAGE: usize = 7;
    let mut found = Vec::new();
    loop {
        let page = index.due_erasures(at(until), found.last().copied(), PAGE).await.unwrap();
        found.extend(&page);
        if page.len() < PAGE {
            return found;
        }
    }
}

async fn the_latest_access_is_kept_in_any_order(Stores { index, .. }: Stores) {
    let keys: Vec<_> = (0..100).map(|_| unique_key()).collect();
    assert_eq!(index.last_access(keys[0]).await.unwrap(), None);
    let mut accesses: Vec<_> = keys.iter().map(|&key| (key, at(SOME_DAY))).collect();
    accesses.insert(0, (keys[0], at(SOME_DAY + 2)));
    index.record_accesses(&accesses).await.unwrap();
    index.record_accesses(&[(keys[0], at(SOME_DAY + 1)), (keys[1], at(SOME_DAY + 1))]).await.unwrap();
    for (key, latest) in [(keys[0], SOME_DAY + 2), (keys[1], SOME_DAY + 1), (keys[99], SOME_DAY)] {
        assert_eq!(index.last_access(key).await.unwrap(), Some(at(latest)));
    }
}
