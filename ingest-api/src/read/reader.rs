//! Reads a paste for one request: checks who may, serves the body, and then burns the paste or counts the read.

use std::sync::Arc;

use actix_web::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, ETAG, IF_NONE_MATCH};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use futures::future::try_join_all;
use spillway_domain::files::{File, FileEntry, Manifest};
use spillway_domain::paste::LinkKey;
use spillway_domain::pause::ModeWatch;
use spillway_domain::stores::index::PasteRow;
use spillway_schemas::EventKind;

use super::wanted::Wanted;
use super::{CacheControl, LivePastes, Revision, burn, entity_tag, zip};
use crate::auth::{Caller, Callers};
use crate::backpressure::{Class, MemoryBudget, Offloads};
use crate::events::{EventBuffer, Visit};
use crate::file_names::{download_name, zip_name};
use crate::http::{HttpResult, Links, Problem, key_in_path, lists_tag, revision_in_query, unless_paused};

pub struct Reader {
    pub mode: Arc<ModeWatch>,
    pub callers: Arc<Callers>,
    pub pastes: Arc<LivePastes>,
    pub events: Arc<EventBuffer>,
    pub links: Arc<Links>,
    pub cache_control: CacheControl,
    pub budget: MemoryBudget,
    pub offloads: Arc<Offloads>,
}

impl Reader {
    /// Opens the paste whose key is in the request's path, at the revision that its query names.
    pub async fn open<'a>(&'a self, request: &'a HttpRequest) -> HttpResult<Reading<'a>> {
        self.open_key(request, key_in_path(request)).await
    }

    pub async fn open_key<'a>(&'a self, request: &'a HttpRequest, key: HttpResult<LinkKey>) -> HttpResult<Reading<'a>> {
        let caller = self.callers.identify(request).await?;
        let (name, number) = (caller.as_ref().map(|it| &it.name), revision_in_query(request)?);
        let (mut row, mut stored) = (self.pastes.find_readable(request, key?, name).await?, None);
        if row.head.is_some() || number.is_some() {
            // Boxed, so that a plain read does not carry its state.
            let revision = Box::pin(self.pastes.find_revision(request, row.paste.key, number, name)).await?;
            (row, stored) = (revision.row, Some(revision.stored));
        }
        Ok(Reading { reader: self, request, caller, is_confirmed: false, is_counted: true, row, stored })
    }
}

/// One request for one paste. A route opens it, builds its reply from the body, and completes it last, so that
/// nothing can fail between burning a paste and sending it.
pub struct Reading<'a> {
    reader: &'a Reader,
    request: &'a HttpRequest,
    caller: Option<Caller>,
    is_confirmed: bool,
    is_counted: bool,
    /// As [`Revision::row`].
    pub row: Arc<PasteRow>,
    /// As [`Revision::stored`], where that differs.
    stored: Option<Arc<PasteRow>>,
}

impl Reading<'_> {
    /// Another revision of the same paste, for the same request.
    pub fn at(&self, revision: &Revision) -> Self {
        Self { caller: self.caller.clone(), row: revision.row.clone(), stored: Some(revision.stored.clone()), ..*self }
    }

    pub fn stored(&self) -> &PasteRow {
        self.stored.as_ref().unwrap_or(&self.row)
    }

    /// The person has been asked, and wants to burn the paste.
    pub fn confirmed(self) -> Self {
        Self { is_confirmed: true, ..self }
    }

    /// For a part of a page whose own request was counted.
    pub fn uncounted(self) -> Self {
        Self { is_counted: false, ..self }
    }

    /// Whether this is a burn paste, and the request may have come without anyone meaning to read it.
    pub fn needs_confirmation(&self) -> bool {
        self.row.paste.burn && !self.is_confirmed && !burn::is_deliberate(self.request)
    }

    /// The paste's text, its one file, or a zip of its files.
    pub async fn body(&self) -> HttpResult<Bytes> {
        if self.row.paste.files_size.is_some() {
            return Ok(Box::pin(self.as_one_file()).await?.bytes);
        }
        self.check_intent()?;
        self.reader.pastes.bytes(Wanted { row: self.stored(), file: None }, self.request).await
    }

    /// As [`Self::body`], with the name under which to save it.
    pub async fn as_one_file(&self) -> HttpResult<File> {
        let paste = &self.row.paste;
        let mut files = self.files().await?;
        if files.len() == 1 {
            return Ok(files.remove(0));
        }
        let reservation = self.reader.budget.reserve(Class::Reads, self.request, zip::most_bytes(&files))?;
        let modified = self.stored().paste.created_at;
        let encode = move || {
            let zip =
                zip::encode(&files, modified).map_err(|error| Problem::outage("the zip could not be made", error))?;
            Ok(reservation.into_reply(zip))
        };
        Ok(File { name: zip_name(paste), bytes: self.reader.offloads.of(Class::Reads).run(encode).await? })
    }

    /// Every file. A paste of one text is one file, which has the name under which it is saved.
    pub async fn files(&self) -> HttpResult<Vec<File>> {
        let Some(manifest) = self.manifest().await? else {
            let bytes = self.reader.pastes.bytes(Wanted { row: self.stored(), file: None }, self.request).await?;
            return Ok(vec![File { name: download_name(&self.row.paste, &bytes), bytes }]);
        };
        try_join_all(manifest.files.iter().map(|file| self.file(&manifest, file))).await
    }

    /// `None` for a paste of one text.
    pub async fn manifest(&self) -> HttpResult<Option<Manifest>> {
        self.check_intent()?;
        self.reader.pastes.manifest(self.stored(), self.request).await
    }

    pub async fn file(&self, manifest: &Manifest, file: &FileEntry) -> HttpResult<File> {
        let wanted = Wanted { row: self.stored(), file: Some((manifest, file)) };
        let bytes = match manifest.inline(file) {
            Some(bytes) => bytes,
            // It starts where the next file does, and a cache would take one for the other.
            None if file.size == 0 => Bytes::new(),
            None => self.reader.pastes.bytes(wanted, self.request).await?,
        };
        Ok(File { name: file.name.clone(), bytes })
    }

    /// Refuses to burn a paste for a client that did not mean to, or that could not read what it would get.
    fn check_intent(&self) -> HttpResult<()> {
        let paste = &self.row.paste;
        if !paste.burn || self.is_confirmed {
            return Ok(());
        }
        let link = self.reader.links.of(self.request).paste(paste.link);
        let cause = if paste.is_encrypted {
            "this paste is encrypted and can be read only once: open its whole link, with the part after `#`, in a \
             browser, `spillway get` or a PrivateBin client"
                .to_owned()
        } else if self.needs_confirmation() {
            format!(
                "this paste can be read only once, so a browser or a link preview is asked first: open {link}, or use \
                 curl or an API key"
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(StatusCode::CONFLICT, cause))
    }

    /// Replies with what `fetch` gives and completes the read, unless the client has that already.
    pub async fn reply_with(self, fetch: impl AsyncFnOnce(&Self) -> HttpResult) -> HttpResult {
        let (paste, cache_control) = (&self.row.paste, self.reader.cache_control.of(&self.row.paste));
        // A burn paste has no ETag: HEAD burns nothing, so a checksum would let a client test guesses at the text.
        let tag = (!paste.burn).then(|| entity_tag(paste));
        let mut reply = if tag.as_ref().is_some_and(|tag| lists_tag(self.request, IF_NONE_MATCH, tag)) {
            HttpResponse::new(StatusCode::NOT_MODIFIED)
        } else {
            let mut reply = fetch(&self).await?;
            // Nor may it learn a name.
            if paste.burn && self.request.method() == Method::HEAD {
                reply.headers_mut().remove(CONTENT_DISPOSITION);
            }
            self.complete().await?;
            reply
        };
        if let Some(tag) = tag {
            reply.headers_mut().insert(ETAG, tag);
        }
        if let Some(rule) = cache_control {
            reply.headers_mut().insert(CACHE_CONTROL, rule);
        }
        Ok(reply)
    }

    /// Burns a burn paste and counts the read. HEAD serves no text, so it does neither.
    pub async fn complete(self) -> HttpResult<()> {
        if self.request.method() == Method::HEAD {
            return Ok(());
        }
        if self.row.paste.burn {
            Box::pin(unless_paused(&self.reader.mode, burn::burn(&self.reader.pastes, &self.row), Result::is_err))
                .await??;
        }
        if self.is_counted {
            self.reader.events.record(
                EventKind::Read,
                self.row.paste.id,
                Visit::new(self.request, self.caller.as_ref()),
            );
        }
        Ok(())
    }
}
