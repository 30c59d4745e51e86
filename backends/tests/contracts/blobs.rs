//! What every implementation of `Blobs` does.

use bytes::Bytes;
use futures::future::try_join_all;
use spillway_domain::Stores;
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::lifecycle::store_pack;
use spillway_domain::pack::{self, PackKind, PackName, Toc};
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::index::PasteRow;

use crate::assertions::{assert_says, refusal};
use crate::fixtures::{erase, packed, search, unstored};

on_both_profiles!(
    shared: bodies_read_back_byte_for_byte_at_their_places_and_by_a_search,
    erasing_takes_one_body_from_every_copy_and_leaves_the_others_in_place,
    racing_erasures_of_one_pack_all_hold,
    no_late_write_undoes_an_erasure,
    of_completing_and_cancelling_a_draft_one_wins,
    a_damaged_pack_is_not_edited_and_keeps_no_other_from_being_erased,
);

async fn whole(stores: &Stores, pack: PackName) -> Bytes {
    stores.blobs.read(Object::Pack(pack), 0..u32::MAX).await.unwrap().unwrap_or_default()
}

/// All the bytes of the packs that may hold this paste.
async fn packs_around(stores: &Stores, row: &PasteRow) -> String {
    let mut text = String::new();
    for pack in stores.blobs.packs(pack::Hour::of(row.paste.created_at)).await.unwrap() {
        text += &String::from_utf8_lossy(&whole(stores, pack).await);
    }
    text
}

async fn bodies_read_back_byte_for_byte_at_their_places_and_by_a_search(stores: Stores) {
    let texts = ["first".into(), (0..=255).cycle().take(MAX_PASTE_BYTES).collect::<Bytes>(), "\0".into()];
    let rows = packed(&stores, texts.clone()).await;
    stores.blobs.reclaim().await.unwrap();
    assert!(stores.blobs.hours().await.unwrap().contains(&rows[0].place.unwrap().pack.hour));
    for (row, text) in rows.iter().zip(texts) {
        assert_eq!(row.place.unwrap().pack, rows[0].place.unwrap().pack);
        assert!(bodies::read(&*stores.blobs, row).await.unwrap() == Body::Sound(text.clone()));
        assert!(search(&stores, row).await == Body::Sound(text));
    }
    let row = &unstored(&stores, ["never stored"]).await[0].row;
    assert_eq!(
        [bodies::read(&*stores.blobs, row).await.unwrap(), search(&stores, row).await],
        [Body::Missing, Body::Missing]
    );
}

async fn erasing_takes_one_body_from_every_copy_and_leaves_the_others_in_place(stores: Stores) {
    let pastes = unstored(&stores, ["first secret", "kept", "last secret"]).await;
    for _ in 0..2 {
        store_pack(&stores, &pastes, 8).await.unwrap();
    }
    for gone in [&pastes[0].row, &pastes[2].row] {
        erase(&stores, gone).await.unwrap();
        assert_eq!(search(&stores, gone).await, Body::Erased);
    }
    let left = packs_around(&stores, &pastes[1].row).await;
    assert!(!left.contains("secret") && left.matches("kept").count() == 2 && left.ends_with("kept"), "{left:?}");
    assert_eq!(search(&stores, &pastes[1].row).await, Body::Sound("kept".into()));
}

async fn racing_erasures_of_one_pack_all_hold(stores: Stores) {
    for _ in 0..10 {
        let rows = packed(&stores, ["secret", "secret", "secret", "secret", "secret", "kept"]).await;
        try_join_all(rows[..5].iter().map(|row| erase(&stores, row))).await.unwrap();
        assert!(!packs_around(&stores, &rows[5]).await.contains("secret"));
        assert_eq!(bodies::read(&*stores.blobs, &rows[5]).await.unwrap(), Body::Sound("kept".into()));
    }
}

async fn no_late_write_undoes_an_erasure(stores: Stores) {
    let pastes = unstored(&stores, ["secret", "kept"]).await;
    let (row, blobs) = (&pastes[0].row, &stores.blobs);
    // One writer has begun, and has found the paste alive.
    let stalled = PackName::random(PackKind::Uploads, row.paste.created_at, row.paste.created_at);
    blobs.begin(stalled).await.unwrap();
    erase(&stores, row).await.unwrap();
    assert!(!blobs.complete(stalled, pack::encode(&[(row.paste.key, Some(b"secret"))])).await.unwrap());
    // Another begins only now.
    store_pack(&stores, &pastes, 8).await.unwrap();
    assert!(!packs_around(&stores, row).await.contains("secret"));
    assert_eq!(
        [search(&stores, row).await, search(&stores, &pastes[1].row).await],
        [Body::Erased, Body::Sound("kept".into())]
    );
}

async fn of_completing_and_cancelling_a_draft_one_wins(stores: Stores) {
    let pastes = unstored(&stores, ["secret", "kept"]).await;
    let contents = pack::encode(&pastes.iter().map(|it| (it.row.paste.key, Some(&*it.body))).collect::<Vec<_>>());
    let (gone, created_at) = ([pastes[0].row.paste.key].into(), pastes[0].row.paste.created_at);
    for _ in 0..50 {
        let pack = PackName::random(PackKind::Uploads, created_at, created_at);
        stores.blobs.begin(pack).await.unwrap();
        let race = tokio::try_join!(stores.blobs.complete(pack, contents.clone()), stores.blobs.erase(pack, &gone));
        let left = String::from_utf8_lossy(&whole(&stores, pack).await).into_owned();
        assert!(!left.contains("secret") && (left.ends_with("kept") || !race.unwrap().0), "{left:?}");
    }
}

async fn a_damaged_pack_is_not_edited_and_keeps_no_other_from_being_erased(stores: Stores) {
    let row = &packed(&stores, ["sound copy"]).await[0];
    // Its name sorts before that of any sound pack of the same second.
    let sound = row.place.unwrap().pack;
    let pack = PackName::parse(sound.hour, &format!("{}0000000000", &sound.file_name()[..10])).unwrap();
    stores.blobs.begin(pack).await.unwrap();
    assert!(stores.blobs.complete(pack, "no pack, but a secret".into()).await.unwrap());
    assert_says(&refusal(erase(&stores, row).await), &format!("the pack {pack} is damaged"));
    assert!(!packs_around(&stores, row).await.contains("sound copy"));
    assert!(stores.index.created_at(row.paste.key).await.unwrap().is_some());

    stores.blobs.clear(Object::Pack(pack)).await.unwrap();
    assert_eq!(Toc::decode_sound(pack, &whole(&stores, pack).await).unwrap().entries, []);
    erase(&stores, row).await.unwrap();
    assert_eq!(stores.index.created_at(row.paste.key).await.unwrap(), None);
}
