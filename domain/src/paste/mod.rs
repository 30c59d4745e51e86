//! A paste and its keys, as plain values. Nothing here does I/O.

mod digits;
pub(crate) mod key;
pub(crate) mod link_key;
mod metadata;
mod revision;

pub use self::key::{KEY_SPACE, PasteId, PasteKey, Permutation};
pub use self::link_key::{LinkCipher, LinkKey, TokenRights};
pub use self::metadata::{
    Checksum, MAX_PASTE_BYTES, MAX_SYNTAX_CHARS, MAX_TITLE_CHARS, Paste, check_syntax, check_title, checksum,
    parse_visibility, visibility_name,
};
pub use self::revision::{FIRST_REVISION, Head, MAX_REVISIONS, RevisionOf};
