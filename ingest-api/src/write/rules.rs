//! What an upload may hold, and how large a request that makes.

use actix_web::HttpRequest;
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::settings::{self, Settings};

use crate::backpressure::Class;
use crate::body::{BodyLimit, is_multipart};

pub const PASTE_LIMIT: BodyLimit =
    BodyLimit { bytes: MAX_PASTE_BYTES, rule: "a paste is at most 1,048,576 bytes", class: Class::Uploads };

/// Room for the options and the framing around a paste in a form or in JSON.
pub const ENVELOPE_BYTES: usize = 64 << 10;

/// The operator's rules for uploads.
pub struct UploadRules {
    pub pastes: settings::Pastes,
    pub allows_anonymous: bool,
    /// For a paste's files in all.
    pub files_limit: BodyLimit,
}

impl UploadRules {
    pub fn new(Settings { pastes, auth, .. }: &Settings) -> Self {
        // A node makes its rules once.
        let rule = format!("{} of text, or {} of files", PASTE_LIMIT.rule, pastes.max_size).leak();
        let files_limit = BodyLimit { bytes: pastes.max_size.as_u64() as usize, rule, ..PASTE_LIMIT };
        Self { pastes: pastes.clone(), allows_anonymous: auth.anonymous_pastes && !auth.require_login, files_limit }
    }

    /// For a body that is one text or one file.
    pub fn file_limit(&self) -> BodyLimit {
        BodyLimit { bytes: self.files_limit.bytes.max(PASTE_LIMIT.bytes), ..self.files_limit }
    }

    /// For a form that holds a paste. URL encoding may spell one byte as three, and has no files.
    pub fn form_limit(&self, request: &HttpRequest) -> BodyLimit {
        match is_multipart(request) {
            true => BodyLimit { bytes: self.file_limit().bytes + ENVELOPE_BYTES, ..self.files_limit },
            false => BodyLimit { bytes: 3 * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT },
        }
    }

    /// For an encrypted paste. Its attachment goes into Base64, is compressed back, and goes into Base64 again.
    pub fn encrypted_limit(&self) -> BodyLimit {
        BodyLimit { bytes: (self.files_limit.bytes + PASTE_LIMIT.bytes) / 2 * 3 + ENVELOPE_BYTES, ..self.files_limit }
    }
}
