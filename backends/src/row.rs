//! The index's values as the plain columns that both databases store.

use std::fmt::Display;

use jiff::Timestamp;
use scylla::{DeserializeRow, SerializeRow};
use spillway_domain::paste::{LinkKey, Paste, PasteKey, parse_visibility, visibility_name};
use spillway_domain::runtime::incidents;
use spillway_domain::stores::index::{Erasure, ListEntry, PasteRow};
use spillway_domain::stores::log::Position;
use spillway_domain::{StoreError, StoreResult};

#[derive(SerializeRow, DeserializeRow)]
pub struct PasteColumns {
    pub key: String,
    pub id: i64,
    pub owner: Option<String>,
    pub title: Option<String>,
    pub syntax: Option<String>,
    pub visibility: String,
    pub burn: bool,
    pub size: i64,
    pub checksum: Vec<u8>,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub log_partition: i32,
    pub log_offset: i64,
    pub long_key: Option<String>,
}

impl PasteColumns {
    pub fn new(PasteRow { paste, position }: &PasteRow) -> Self {
        Self {
            key: paste.key.to_string(),
            id: paste.id,
            owner: paste.owner.as_ref().map(ToString::to_string),
            title: paste.title.clone(),
            syntax: paste.syntax.clone(),
            visibility: visibility_name(paste.visibility).into(),
            burn: paste.burn,
            size: paste.size.into(),
            checksum: paste.checksum.into(),
            created_at: paste.created_at.as_microsecond(),
            expires_at: paste.expires_at.map(Timestamp::as_microsecond),
            log_partition: position.partition,
            log_offset: position.offset,
            long_key: paste.link.long_key(),
        }
    }

    pub fn parse(self) -> StoreResult<Box<PasteRow>> {
        let key = self.key.parse().map_err(unreadable)?;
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
            checksum: self.checksum[..].try_into().map_err(unreadable)?,
            created_at: parse_time(self.created_at)?,
            expires_at: self.expires_at.map(parse_time).transpose()?,
        };
        Ok(Box::new(PasteRow { paste, position: Position { partition: self.log_partition, offset: self.log_offset } }))
    }
}

/// `created_at`, `key`.
pub type ListedColumns = (i64, String);

pub fn parse_key(key: &str) -> StoreResult<PasteKey> {
    key.parse().map_err(unreadable)
}

pub fn parse_listed((created_at, key): ListedColumns) -> StoreResult<ListEntry> {
    Ok(ListEntry { created_at: parse_time(created_at)?, key: parse_key(&key)? })
}

/// `due`, `key`, `log_partition`, `log_offset`.
pub type ErasureColumns = (i64, String, i32, i64);

/// Passes over a damaged entry, which must not block the others.
pub fn parse_erasures(rows: Vec<ErasureColumns>) -> Vec<Erasure> {
    let warn = |error| incidents::note(format!("an entry in the index's queue of erasures is passed over: {error}"));
    rows.into_iter().filter_map(|row| parse_erasure(row).map_err(warn).ok()).collect()
}

fn parse_erasure((due, key, partition, offset): ErasureColumns) -> StoreResult<Erasure> {
    let position = Position { partition, offset };
    Ok(Erasure { due: parse_time(due)?, key: parse_key(&key)?, position })
}

/// A place in the order by time, then key.
pub type Cursor = (i64, String);

/// Where a list, which runs from the newest down, goes on.
pub fn list_cursor(after: Option<ListEntry>) -> Cursor {
    after.map_or((i64::MAX, String::new()), |after| (after.created_at.as_microsecond(), after.key.to_string()))
}

/// Where the queue of erasures, which runs from the oldest up, goes on.
pub fn erasure_cursor(after: Option<Erasure>) -> Cursor {
    after.map_or((i64::MIN, String::new()), |after| (after.due.as_microsecond(), after.key.to_string()))
}

pub fn parse_time(micros: i64) -> StoreResult<Timestamp> {
    Timestamp::from_microsecond(micros).map_err(unreadable)
}

fn unreadable(cause: impl Display) -> StoreError {
    StoreError::refused(format!("the index has an unreadable row: {cause}"))
}
