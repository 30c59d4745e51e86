//! The index's values as the plain columns that both databases store.

use jiff::Timestamp;
use spillway_domain::pack::{Hour, PackName, Place};
use spillway_domain::paste::{Head, LinkKey, Paste, PasteKey, RevisionOf, parse_visibility, visibility_name};
use spillway_domain::runtime::incidents;
use spillway_domain::stores::index::entries::Entry;
use spillway_domain::stores::index::{Collection, Erasure, ListEntry, PasteRow};
use spillway_domain::stores::log::Position;
use spillway_domain::{Cause, StoreError, StoreResult};

#[cfg_attr(feature = "cluster", derive(scylla::SerializeRow, scylla::DeserializeRow))]
pub struct PasteColumns {
    pub key: String,
    pub id: i64,
    pub owner: Option<String>,
    pub title: Option<String>,
    pub syntax: Option<String>,
    pub visibility: String,
    pub burn: bool,
    pub size: i64,
    /// `None` once the first revision is erased.
    pub checksum: Option<Vec<u8>>,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub log_partition: i32,
    pub log_offset: i64,
    pub long_key: Option<String>,
    pub pack: Option<i64>,
    pub pack_offset: Option<i32>,
    pub encrypted: Option<bool>,
    pub files_size: Option<i64>,
    pub revision_of: Option<String>,
    pub revision: Option<i64>,
}

impl PasteColumns {
    pub fn new(PasteRow { paste, position, place, .. }: &PasteRow) -> Self {
        Self {
            key: paste.key.to_string(),
            id: paste.id,
            owner: paste.owner.as_ref().map(ToString::to_string),
            title: paste.title.clone(),
            syntax: paste.syntax.clone(),
            visibility: visibility_name(paste.visibility).into(),
            burn: paste.burn,
            size: paste.size.into(),
            checksum: Some(paste.checksum.into()),
            created_at: paste.created_at.as_microsecond(),
            expires_at: paste.expires_at.map(Timestamp::as_microsecond),
            log_partition: position.partition,
            log_offset: position.offset,
            long_key: paste.link.long_key(),
            pack: place.map(|place| place.pack.number()),
            pack_offset: place.map(|place| place.offset.cast_signed()),
            encrypted: paste.is_encrypted.then_some(true),
            files_size: paste.files_size.map(i64::from),
            revision_of: paste.revision_of.map(|it| it.paste.to_string()),
            revision: paste.revision_of.map(|it| it.number.into()),
        }
    }

    pub fn parse(self, head: Option<String>) -> StoreResult<Box<PasteRow>> {
        let key = parse_key(&self.key)?;
        let revision_of = self.revision_of.map(|paste| {
            self.revision.and_then(|number| RevisionOf::parse(&paste, number)).ok_or_else(|| unreadable("its revision"))
        });
        let paste = Paste {
            id: self.id,
            key,
            link: LinkKey::from_stored(key, self.long_key.as_deref()).ok_or_else(|| unreadable("its long key"))?,
            owner: self.owner.map(|name| name.parse()).transpose().map_err(unreadable)?,
            title: self.title,
            syntax: self.syntax,
            visibility: parse_visibility(&self.visibility).map_err(unreadable)?,
            burn: self.burn,
            size: self.size.try_into().map_err(unreadable)?,
            checksum: self.checksum.map_or(Ok([0; _]), |it| it[..].try_into()).map_err(unreadable)?,
            created_at: parse_time(self.created_at)?,
            expires_at: self.expires_at.map(parse_time).transpose()?,
            is_encrypted: self.encrypted == Some(true),
            files_size: self.files_size.map(u32::try_from).transpose().map_err(unreadable)?,
            revision_of: revision_of.transpose()?,
        };
        let position = Position { partition: self.log_partition, offset: self.log_offset };
        let pack = self.pack.map(|number| PackName::from_number(Hour::of(paste.created_at), number));
        let place = pack.zip(self.pack_offset).map(|(pack, offset)| Place { pack, offset: offset.cast_unsigned() });
        Ok(Box::new(PasteRow { paste, position, place, head: parse_head(head)? }))
    }
}

pub fn parse_head(json: Option<String>) -> StoreResult<Option<Head>> {
    json.map(|json| serde_json::from_str(&json).map_err(unreadable)).transpose()
}

pub fn parse_key(key: &str) -> StoreResult<PasteKey> {
    key.parse().map_err(unreadable)
}

pub fn parse_collection(name: &str) -> StoreResult<Collection> {
    let unknown = || StoreError::refused(format!("the index has the unknown collection `{name}`: upgrade Spillway"));
    Collection::named(name).ok_or_else(unknown)
}

pub fn removal_entry((key, nonce): (String, i64)) -> StoreResult<Entry> {
    Ok(Entry::Removal { key: parse_key(&key)?, nonce })
}

pub fn head_entry((key, head): (String, Option<String>)) -> StoreResult<Option<Entry>> {
    let key = parse_key(&key)?;
    Ok(parse_head(head)?.map(|head| Entry::Head { key, head }))
}

pub fn access_entry((key, at): (String, i64)) -> StoreResult<Entry> {
    Ok(Entry::Access { key: parse_key(&key)?, at: parse_time(at)? })
}

pub fn parse_listed((created_at, key): (i64, String)) -> StoreResult<ListEntry> {
    Ok(ListEntry { created_at: parse_time(created_at)?, key: parse_key(&key)? })
}

/// `due`, `key`, `log_partition`, `log_offset`, `orphan_created_at`, `first_revision`.
pub type ErasureColumns = (i64, String, i32, i64, Option<i64>, Option<bool>);

/// Skips a damaged entry, which must not block the others.
pub fn parse_erasures(rows: Vec<ErasureColumns>) -> Vec<Erasure> {
    let warn = |error| incidents::note(format!("an entry in the index's queue of erasures is passed over: {error}"));
    rows.into_iter().filter_map(|row| parse_erasure(row).map_err(warn).ok()).collect()
}

fn parse_erasure(
    (due, key, partition, offset, orphan_created_at, first_revision): ErasureColumns,
) -> StoreResult<Erasure> {
    let (position, orphan_created_at) =
        (Position { partition, offset }, orphan_created_at.map(parse_time).transpose()?);
    let is_first_revision = first_revision == Some(true);
    Ok(Erasure { due: parse_time(due)?, key: parse_key(&key)?, position, orphan_created_at, is_first_revision })
}

/// A pagination cursor: a place in the order by time, then key.
pub type Cursor = (i64, String);

/// Where the next page of a list starts. A list runs from the newest down.
pub fn list_cursor(after: Option<ListEntry>) -> Cursor {
    after.map_or((i64::MAX, String::new()), |after| (after.created_at.as_microsecond(), after.key.to_string()))
}

/// Where the next page of the queue of erasures starts. The queue runs from the oldest up.
pub fn erasure_cursor(after: Option<Erasure>) -> Cursor {
    after.map_or((i64::MIN, String::new()), |after| (after.due.as_microsecond(), after.key.to_string()))
}

pub fn parse_time(micros: i64) -> StoreResult<Timestamp> {
    Timestamp::from_microsecond(micros).map_err(unreadable)
}

fn unreadable(cause: impl Into<Cause>) -> StoreError {
    StoreError::refused(Cause::within("the index has an unreadable row", cause))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use spillway_domain::Visibility;
    use spillway_domain::install::Install;
    use spillway_domain::pack::PackKind;
    use spillway_domain::paste::{LinkCipher, checksum};

    use super::*;

    fn row() -> PasteRow {
        let key = "abcdef7".parse().unwrap();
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
            created_at: "1970-01-01T00:00:01.5Z".parse().unwrap(),
            expires_at: None,
            is_encrypted: false,
            files_size: None,
            revision_of: None,
        };
        PasteRow::new(paste, Position { partition: 1, offset: 7 })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_row_survives_its_columns(
            (id, size, burn, title, syntax) in any::<(i64, u32, bool, Option<String>, Option<String>)>(),
            expiry in proptest::option::of(0..1_i64 << 55),
            (partition, offset) in any::<(i32, i64)>(),
            (pack_offset, is_encrypted, files_size) in any::<(Option<u32>, bool, Option<u32>)>(),
            revision in proptest::option::of(2..u32::MAX),
        ) {
            let expires_at = expiry.map(|micros| Timestamp::from_microsecond(micros).unwrap());
            let paste = Paste { id, size, burn, title, syntax, expires_at, owner: "Ada".parse().ok(), ..row().paste };
            let revision_of = revision.map(|number| RevisionOf { paste: paste.key, number });
            let paste = Paste { is_encrypted, files_size, revision_of, ..paste };
            let place = pack_offset.map(|offset| Place { pack: PackName::random(PackKind::Uploads, paste.created_at, paste.created_at), offset });
            let row = PasteRow { paste, position: Position { partition, offset }, place, head: None };
            prop_assert_eq!(*PasteColumns::new(&row).parse(None).unwrap(), row);
        }
    }

    #[test]
    fn times_are_stored_in_microseconds_and_visibility_by_name() {
        let columns = PasteColumns::new(&row());
        assert_eq!((columns.created_at, &*columns.visibility), (1_500_000, "unlisted"));
    }

    #[test]
    fn a_damaged_column_makes_its_row_unreadable() {
        let damages: [fn(&mut PasteColumns); 8] = [
            |it| it.key.clear(),
            |it| it.long_key = Some("!".into()),
            |it| it.owner = Some("two words".into()),
            |it| it.visibility = "secret".into(),
            |it| it.size = -1,
            |it| it.checksum = Some(vec![1]),
            |it| it.revision_of = Some("abcdef1".into()),
            |it| it.expires_at = Some(i64::MAX),
        ];
        for damage in damages {
            let mut columns = PasteColumns::new(&row());
            damage(&mut columns);
            assert!(columns.parse(None).unwrap_err().to_string().starts_with("the index has an unreadable row: "));
        }
    }

    #[test]
    fn a_damaged_erasure_blocks_no_other() {
        let rows = [(1, "abcdef1"), (2, "?"), (i64::MAX, "abcdef3"), (4, "abcdef4")];
        let erasures = parse_erasures(rows.map(|(due, key)| (due, key.to_owned(), 0, 0, None, None)).into());
        assert!(erasures.iter().map(|erasure| erasure.key.as_str()).eq(["abcdef1", "abcdef4"]));
    }
}
