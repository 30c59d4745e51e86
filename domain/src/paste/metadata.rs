//! A paste: what is known of it, what it may hold, who may read it, and its record in the log.

use bytes::Bytes;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};
use spillway_schemas::{DecodeError, PasteRecord};

use super::key::{PasteId, PasteKey};
use super::link_key::LinkKey;
use super::revision::{FIRST_REVISION, RevisionOf};
use crate::{Invalid, UserName, Visibility};

pub const MAX_PASTE_BYTES: usize = 1 << 20;
pub const MAX_TITLE_CHARS: usize = 200;
pub const MAX_SYNTAX_CHARS: usize = 32;

pub type Checksum = [u8; 32];

pub fn checksum(body: &[u8]) -> Checksum {
    blake3::hash(body).into()
}

/// A paste's metadata: everything but the body. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Paste {
    pub id: PasteId,
    /// The key that the stores use. Unless it is also the `link`, no user sees it, and it opens nothing.
    pub key: PasteKey,
    pub link: LinkKey,
    pub owner: Option<UserName>,
    pub title: Option<String>,
    pub syntax: Option<String>,
    pub visibility: Visibility,
    pub burn: bool,
    /// The body's size. [`Self::content_size`] is the one that users see.
    pub size: u32,
    pub checksum: Checksum,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// The uploader encrypted it, and the server has no key.
    pub is_encrypted: bool,
    /// Set if the body is a manifest of files: their bytes in all.
    pub files_size: Option<u32>,
    /// Set if this is an edit. An edit is stored as a paste of its own, which no link opens.
    pub revision_of: Option<RevisionOf>,
}

impl Paste {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// Only its owner may read a private paste, whatever the reader's role.
    pub fn is_readable_by(&self, reader: Option<&UserName>) -> bool {
        self.visibility != Visibility::Private || (reader.is_some() && reader == self.owner.as_ref())
    }

    /// Whether it belongs in the public list. A burn paste does not: the first crawler would burn it.
    pub fn is_listed(&self) -> bool {
        self.visibility == Visibility::Public && !self.burn
    }

    pub fn content_size(&self) -> u32 {
        self.files_size.unwrap_or(self.size)
    }

    /// The key of the paste as a whole: for an edit, of the edited paste.
    pub fn whole_key(&self) -> PasteKey {
        self.revision_of.map_or(self.key, |it| it.paste)
    }

    pub fn revision(&self) -> u32 {
        self.revision_of.map_or(FIRST_REVISION, |it| it.number)
    }

    pub fn matches(&self, body: &[u8]) -> bool {
        checksum(body) == self.checksum
    }

    pub fn encode(&self, body: Bytes) -> Bytes {
        PasteRecord {
            paste_id: self.id,
            key: self.key.to_string(),
            owner: self.owner.as_ref().map(UserName::to_string),
            title: self.title.clone(),
            syntax: self.syntax.clone(),
            visibility: self.visibility,
            burn: self.burn,
            size: self.size.into(),
            checksum: Bytes::copy_from_slice(&self.checksum),
            created_at: self.created_at.as_microsecond(),
            expires_at: self.expires_at.map(Timestamp::as_microsecond),
            body,
            long_key: self.link.long_key(),
            encrypted: self.is_encrypted,
            files_size: self.files_size.map(i64::from),
            revision_of: self.revision_of.map(|it| it.paste.to_string()),
            revision: self.revision().into(),
        }
        .encode()
    }

    /// The paste and its body, whose checksum is verified. No error quotes the record.
    pub fn decode(payload: &[u8]) -> Result<(Self, Bytes), DecodeError> {
        let record = PasteRecord::decode(payload)?;
        let bad = |field: &str| DecodeError::Malformed(format!("its `{field}` is not valid"));
        let time = |micros| Timestamp::from_microsecond(micros).map_err(|_| bad("created_at` or `expires_at"));
        let key = record.key.parse().map_err(|_| bad("key"))?;
        let revision_of =
            record.revision_of.map(|paste| RevisionOf::parse(&paste, record.revision).ok_or_else(|| bad("revision")));
        let paste = Self {
            id: record.paste_id,
            key,
            link: LinkKey::from_stored(key, record.long_key.as_deref()).ok_or_else(|| bad("long_key"))?,
            owner: record.owner.map(|name| name.parse()).transpose().map_err(|_| bad("owner"))?,
            title: record.title,
            syntax: record.syntax,
            visibility: record.visibility,
            burn: record.burn,
            size: record.size.try_into().map_err(|_| bad("size"))?,
            checksum: record.checksum[..].try_into().map_err(|_| bad("checksum"))?,
            created_at: time(record.created_at)?,
            expires_at: record.expires_at.map(time).transpose()?,
            is_encrypted: record.encrypted,
            files_size: record.files_size.map(u32::try_from).transpose().map_err(|_| bad("files_size"))?,
            revision_of: revision_of.transpose()?,
        };
        if !paste.matches(&record.body) {
            return Err(bad("checksum"));
        }
        Ok((paste, record.body))
    }
}

pub fn check_title(title: &str) -> Result<(), Invalid> {
    if title.chars().count() > MAX_TITLE_CHARS {
        return Err(Invalid(format!("a title is at most {MAX_TITLE_CHARS} characters")));
    }
    if title.chars().any(char::is_control) {
        return Err(Invalid("a title is one line, without control characters".into()));
    }
    Ok(())
}

/// A syntax goes into the lake, so it is held to a language's name and cannot carry free text.
pub fn check_syntax(syntax: &str) -> Result<(), Invalid> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "+#._-".contains(c);
    if syntax.len() > MAX_SYNTAX_CHARS || !syntax.chars().all(fits) {
        return Err(Invalid(format!(
            "a syntax is a language's name, such as `rust` or `c++`: at most {MAX_SYNTAX_CHARS} letters, digits or `+#._-`"
        )));
    }
    Ok(())
}

pub fn parse_visibility(text: &str) -> Result<Visibility, Invalid> {
    Visibility::deserialize(IntoDeserializer::<value::Error>::into_deserializer(text))
        .map_err(|_| Invalid("visibility is `public`, `unlisted` or `private`".into()))
}

pub fn visibility_name(visibility: Visibility) -> &'static str {
    match visibility {
        Visibility::Public => "public",
        Visibility::Unlisted => "unlisted",
        Visibility::Private => "private",
    }
}
