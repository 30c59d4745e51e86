//! One revision of a paste, as readers see it.

use std::sync::Arc;

use actix_web::http::header::HeaderValue;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use spillway_domain::paste::{Paste, checksum};
use spillway_domain::stores::index::PasteRow;

/// How much of the checksum an ETag holds: 24 characters of Base64.
const TAG_BYTES: usize = 18;

pub struct Revision {
    /// The paste's row, with this revision's number, title, syntax and size. It does not lead to the body.
    pub row: Arc<PasteRow>,
    /// The row under which this revision is stored.
    pub stored: Arc<PasteRow>,
}

impl Revision {
    pub fn of(whole: &PasteRow, stored: Arc<PasteRow>) -> Self {
        let Paste { title, syntax, size, checksum, files_size, revision_of, .. } = stored.paste.clone();
        let paste = Paste { title, syntax, size, checksum, files_size, revision_of, ..whole.paste.clone() };
        Self { row: Arc::new(PasteRow { paste, head: whole.head.clone(), ..*whole }), stored }
    }

    pub fn number(&self) -> u32 {
        self.stored.paste.revision()
    }
}

/// The ETag of a revision. It changes with every edit, even one of the title alone, or one that undoes another.
pub fn entity_tag(paste: &Paste) -> HeaderValue {
    let of_edit = paste.revision_of.map(|it| checksum(&[&paste.checksum[..], &it.number.to_le_bytes()].concat()));
    let mut quoted = [b'"'; TAG_BYTES / 3 * 4 + 2];
    let digest = &of_edit.unwrap_or(paste.checksum)[..TAG_BYTES];
    BASE64_URL_SAFE_NO_PAD.encode_slice(digest, &mut quoted[1..]).expect("there is room");
    HeaderValue::from_bytes(&quoted).expect("Base64 is fit for a header")
}
