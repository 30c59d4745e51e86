//! A revision's files, as far as one page loads them.

use bytes::Bytes;
use futures::future::{OptionFuture, try_join_all};
use spillway_domain::files::{File, FileEntry, image_type};
use spillway_domain::paste::MAX_PASTE_BYTES;

use crate::highlight::Text;
use crate::http::HttpResult;
use crate::read::Reading;

/// How much text one page shows in all. Any further file is only linked.
pub const MAX_SHOWN_BYTES: usize = 2 * MAX_PASTE_BYTES;

pub struct PageFile {
    pub name: String,
    pub size: usize,
    pub is_image: bool,
    /// `None` for a file that the page only links to.
    pub bytes: Option<Bytes>,
    /// `None` for a file that is no text, or that is not shown.
    pub text: Option<Text>,
    /// `None` for a paste of one text.
    entry: Option<FileEntry>,
}

impl PageFile {
    pub fn has_bytes_of(&self, other: &Self) -> bool {
        match ((&self.entry, &self.bytes), (&other.entry, &other.bytes)) {
            ((Some(one), _), (Some(other), _)) => one.has_bytes_of(other),
            ((Some(entry), _), (_, Some(bytes))) | ((_, Some(bytes)), (Some(entry), _)) => entry.matches(bytes),
            ((_, one), (_, other)) => one == other,
        }
    }
}

/// A burn paste is loaded whole, since its page is all that will be left of it.
pub async fn load(reading: &Reading<'_>) -> HttpResult<Vec<PageFile>> {
    let Some(manifest) = reading.manifest().await? else {
        let File { name, bytes } = reading.as_one_file().await?;
        let is_image = image_type(&bytes).is_some();
        let text = Text::decode(&bytes).filter(|_| !is_image);
        return Ok(vec![PageFile { name, size: bytes.len(), is_image, bytes: Some(bytes), text, entry: None }]);
    };
    let (manifest, mut room) = (&manifest, MAX_SHOWN_BYTES);
    let loads = manifest.files.iter().map(|entry| {
        let size = entry.size as usize;
        let is_shown = !entry.is_image && size <= MAX_PASTE_BYTES.min(room);
        room -= if is_shown { size } else { 0 };
        async move {
            let wanted = (is_shown || reading.row.paste.burn).then(|| reading.file(manifest, entry));
            let bytes = OptionFuture::from(wanted).await.transpose()?.map(|file| file.bytes);
            let text = bytes.as_ref().filter(|_| is_shown).and_then(Text::decode);
            Ok(PageFile {
                name: entry.name.clone(),
                size,
                is_image: entry.is_image,
                bytes,
                text,
                entry: Some(entry.clone()),
            })
        }
    });
    try_join_all(loads).await
}
