//! What an upload or an edit holds.

use bytes::Bytes;
use spillway_domain::files::{File, MAX_FILES};

use super::options::UploadOptions;
use super::rules::{PASTE_LIMIT, UploadRules};
use crate::backpressure::Reservation;
use crate::body::Body;
use crate::file_names::make_distinct;
use crate::highlight::Text;
use crate::http::{HttpResult, Problem};

pub enum Content {
    /// One text, or one file that is no larger. It has no name but the paste's title.
    Text(Bytes),
    Files(Vec<File>),
    /// PrivateBin's JSON.
    Encrypted(Bytes),
}

pub struct Received {
    pub content: Content,
    /// The memory budget that the content takes.
    pub reservation: Reservation,
}

impl From<Body> for Received {
    fn from(Body { bytes, reservation }: Body) -> Self {
        Self { content: Content::Text(bytes), reservation }
    }
}

impl Content {
    /// A lone file gives the paste its title, and is a paste like any other unless it is large and no text.
    pub fn of_files(mut files: Vec<File>, options: &mut UploadOptions) -> HttpResult<Self> {
        if let [File { name, bytes }] = &files[..] {
            options.name_after(name);
            if bytes.len() <= PASTE_LIMIT.bytes || Text::decode(bytes).is_some() {
                return Ok(Self::Text(bytes.clone()));
            }
        }
        make_distinct(&mut files)?;
        Ok(Self::Files(files))
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Text(bytes) | Self::Encrypted(bytes) => bytes.len(),
            Self::Files(files) => files.iter().map(|file| file.bytes.len()).sum(),
        }
    }
}

impl Received {
    /// Checks the limits, and reserves memory for the copy that goes into the log or a pack.
    pub fn admit(&mut self, rules: &UploadRules) -> HttpResult<()> {
        let limit = match &self.content {
            Content::Text(_) => PASTE_LIMIT,
            Content::Files(files) if files.len() > MAX_FILES => {
                return Err(Problem::invalid(format!(
                    "a paste has at most {MAX_FILES} files, and this has {}",
                    files.len()
                )));
            }
            Content::Files(_) => rules.files_limit,
            Content::Encrypted(_) => rules.encrypted_limit(),
        };
        match self.content.size() {
            0 => Err(Problem::invalid("the paste is empty")),
            size => limit.check(size).and_then(|()| self.reservation.grow(size)),
        }
    }
}
