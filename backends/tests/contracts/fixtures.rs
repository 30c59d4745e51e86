//! Things to put into the stores.

use jiff::Timestamp;
use spillway_domain::Visibility;
use spillway_domain::install::Install;
use spillway_domain::paste::{LinkCipher, Paste, PasteKey, checksum};
use spillway_domain::stores::index::PasteRow;
use spillway_domain::stores::log::Position;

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
        id: 1,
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
    };
    PasteRow { paste, position: Position { partition: 1, offset: 7 } }
}
