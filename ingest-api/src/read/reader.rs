//! Reads a paste for one request: checks who may, serves the body, and then burns the paste or counts the read.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header::HeaderValue;
use actix_web::http::{Method, StatusCode};
use bytes::Bytes;
use spillway_domain::stores::index::PasteRow;
use spillway_schemas::EventKind;

use super::{CacheControl, LivePastes, burn};
use crate::auth::{Caller, Callers};
use crate::events::{EventBuffer, Visit};
use crate::http::{HttpResult, Links, Problem, key_in_path};

pub struct Reader {
    pub callers: Arc<Callers>,
    pub pastes: Arc<LivePastes>,
    pub events: Arc<EventBuffer>,
    pub links: Arc<Links>,
    pub cache_control: CacheControl,
}

impl Reader {
    /// Opens the paste whose key is in the request's path.
    pub async fn open<'a>(&'a self, request: &'a HttpRequest) -> HttpResult<Reading<'a>> {
        let caller = self.callers.identify(request).await?;
        let row = self.pastes.find_readable(request, key_in_path(request)?, caller.as_ref().map(|it| &it.name)).await?;
        Ok(Reading { reader: self, request, caller, is_confirmed: false, row })
    }
}

/// One request for one paste. A route opens it, builds its reply from the body, and completes it last, so that
/// nothing can fail between burning a paste and sending it.
pub struct Reading<'a> {
    reader: &'a Reader,
    request: &'a HttpRequest,
    caller: Option<Caller>,
    is_confirmed: bool,
    pub row: Arc<PasteRow>,
}

impl Reading<'_> {
    /// The person has been asked, and wants to burn the paste.
    pub fn confirmed(self) -> Self {
        Self { is_confirmed: true, ..self }
    }

    /// Whether this is a burn paste, and the request may have come without anyone meaning to read it.
    pub fn needs_confirmation(&self) -> bool {
        self.row.paste.burn && !self.is_confirmed && !burn::is_deliberate(self.request)
    }

    pub fn cache_control(&self) -> Option<HeaderValue> {
        self.reader.cache_control.of(&self.row.paste)
    }

    pub async fn body(&self) -> HttpResult<Bytes> {
        if self.needs_confirmation() {
            let link = self.reader.links.of(self.request).paste(self.row.paste.link);
            let cause = format!(
                "this paste can be read only once, so a browser or a link preview is asked first: open {link}, or use \
                 curl or an API key"
            );
            return Err(Problem::new(StatusCode::CONFLICT, cause));
        }
        self.reader.pastes.body(&self.row, self.request).await
    }

    /// Burns a burn paste and counts the read. HEAD serves no text, so it does neither.
    pub async fn complete(self) -> HttpResult<()> {
        if self.request.method() == Method::HEAD {
            return Ok(());
        }
        if self.row.paste.burn {
            Box::pin(burn::burn(&self.reader.pastes, &self.row)).await?;
        }
        self.reader.events.record(EventKind::Read, self.row.paste.id, Visit::new(self.request, self.caller.as_ref()));
        Ok(())
    }
}
