//! Things to put into the stores.

use bytes::Bytes;
use jiff::Timestamp;
use spillway_domain::install::Install;
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::lifecycle::{Eraser, Gone, Unstored, store_pack};
use spillway_domain::paste::{LinkCipher, Paste, PasteKey, checksum};
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::Position;
use spillway_domain::{StoreResult, Stores, Visibility};

pub fn unique_name() -> String {
    format!("contract{:012x}", rand::random::<u64>() >> 16)
}

pub fn unique_key() -> PasteKey {
    (0..7).map(|_| rand::random_range('a'..='z')).collect::<String>().parse().unwrap()
}

pub fn at(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap()
}

/// An unlisted paste with no owner.
pub fn plain_row() -> PasteRow {
    let key = unique_key();
    let paste = Paste {
        id: rand::random_range(1..1 << 40),
        key,
        link: LinkCipher::new(&Install::random()).lengthen(key),
        owner: None,
        title: None,
        syntax: None,
        visibility: Visibility::Unlisted,
        burn: false,
        size: 4,
        checksum: checksum(b"text"),
        created_at: spillway_domain::time::now(),
        expires_at: None,
        is_encrypted: false,
        files_size: None,
        revision_of: None,
    };
    PasteRow::new(paste, Position { partition: 1, offset: 7 })
}

/// Pastes with these texts and rows in the index. They are of a moment of their own, so no other test's erasure meets them.
pub async fn unstored<B: Into<Bytes>>(stores: &Stores, texts: impl IntoIterator<Item = B>) -> Vec<Unstored> {
    let (mut pastes, created_at) = (Vec::new(), at(rand::random_range(1..1 << 50)));
    for body in texts.into_iter().map(Into::into) {
        let mut row = plain_row();
        (row.paste.size, row.paste.checksum, row.paste.created_at) = (body.len() as u32, checksum(&body), created_at);
        stores.index.insert(&row).await.unwrap();
        pastes.push(Unstored { row, body });
    }
    pastes
}

/// Stores pastes in one pack, and returns their rows with their places.
pub async fn packed<B: Into<Bytes>>(stores: &Stores, texts: impl IntoIterator<Item = B>) -> Vec<PasteRow> {
    let (pastes, mut rows) = (unstored(stores, texts).await, Vec::new());
    store_pack(stores, &pastes, 8).await.unwrap();
    for Unstored { row, .. } in pastes {
        let PasteState::Stored(row) = stores.index.find(row.paste.key).await.unwrap() else { panic!("no row") };
        rows.push(*row);
    }
    rows
}

/// Erases a paste as the sweeper does.
pub async fn erase(stores: &Stores, row: &PasteRow) -> StoreResult<()> {
    let gone = Gone::mark(&*stores.index, row.paste.key, &PasteState::Unknown, None).await?;
    Eraser::new(stores, std::slice::from_ref(&gone)).erase(&gone).await
}

pub async fn search(stores: &Stores, row: &PasteRow) -> Body {
    bodies::search(&*stores.blobs, &row.paste).await.unwrap()
}

/// A read that every sound store answers.
#[cfg(feature = "cluster")]
pub async fn read_any(stores: &Stores) -> StoreResult<Body> {
    bodies::read(&*stores.blobs, &plain_row()).await
}
