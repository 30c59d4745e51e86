//! The read path: is the paste alive, where is its body, and is it still alive now that we have it.

mod bodies;
mod fetch;
mod intent;
mod liveness;
mod shared;
mod tally;

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::{Method, StatusCode};
use bytes::Bytes;
use spillway_domain::paste::{LinkKey, PasteKey};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::{StoreResult, Stores, lifecycle, time};
use spillway_schemas::EventKind;

use self::bodies::Bodies;
pub use self::intent::is_speculative;
use self::liveness::Liveness;
use crate::budget::Budget;
use crate::callers::Caller;
use crate::events::Visit;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::options;

const TIDY_EVERY: Duration = Duration::from_secs(1);

pub struct Reader {
    stores: Stores,
    liveness: Liveness,
    bodies: Bodies,
}

impl Reader {
    pub fn new(stores: &Stores, settings: &Settings, budget: Budget) -> Self {
        Self {
            stores: stores.clone(),
            liveness: Liveness::new(stores.index.clone()),
            bodies: Bodies::new(stores.clone(), settings, budget),
        }
    }

    /// The row of a paste that is neither removed nor expired, whoever may read it.
    pub async fn find(&self, key: PasteKey) -> Result<Option<Arc<PasteRow>>, Problem> {
        let row = self.liveness.find(key).await?;
        let row = row.filter(|row| row.paste.expires_at.is_none() || !row.paste.is_expired(time::now()));
        if row.is_none() {
            Box::pin(self.bodies.evict(key)).await;
        }
        Ok(row)
    }

    /// Removes a paste with no event. Of all who race for it, on any node, all but one get 404.
    pub async fn remove(&self, row: &PasteRow) -> Result<(), Problem> {
        self.after_removal(row, lifecycle::remove(&*self.stores.index, row).await).await
    }

    /// Makes this node refuse the paste at once.
    pub async fn after_removal(&self, row: &PasteRow, won: StoreResult<bool>) -> Result<(), Problem> {
        // Also after a failure, which may have taken effect.
        self.liveness.forget(row.paste.key);
        self.bodies.evict_everywhere(&row.paste).await;
        if won? { Ok(()) } else { Err(Problem::no_paste()) }
    }

    /// Frees what has lapsed. Caches do that only when used, and an idle node must not keep a paste that is gone.
    pub async fn keep_tidy(&self) {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            self.liveness.tidy();
            self.bodies.tidy().await;
        }
    }
}

/// One request for one paste. A route opens it, builds its reply from the body, and completes it last, so that
/// nothing can fail between burning a paste and sending it.
pub struct Reading<'a> {
    node: &'a Node,
    request: &'a HttpRequest,
    reader: Option<Caller>,
    is_confirmed: bool,
    pub row: Arc<PasteRow>,
}

impl<'a> Reading<'a> {
    pub async fn open(node: &'a Node, request: &'a HttpRequest) -> Result<Self, Problem> {
        let reader = node.callers.identify(request).await?;
        let row = node.find_readable(request, key_in_path(request)?, reader.as_ref().map(|it| &it.name)).await?;
        Ok(Self { node, request, reader, is_confirmed: false, row })
    }

    /// The person has been asked, and wants to burn it.
    pub fn confirmed(self) -> Self {
        Self { is_confirmed: true, ..self }
    }

    /// Whether it is a burn paste, and the request may have come without anyone meaning to read it.
    pub fn needs_confirmation(&self) -> bool {
        self.row.paste.burn && !self.is_confirmed && !intent::is_deliberate(self.request)
    }

    pub async fn body(&self) -> Result<Bytes, Problem> {
        if self.needs_confirmation() {
            let link = self.node.links.of(self.request).paste(self.row.paste.link);
            let cause = format!(
                "this paste can be read only once, so a browser or a link preview is asked first: open {link}, or use \
                 curl or an API key"
            );
            return Err(Problem::new(StatusCode::CONFLICT, cause));
        }
        let (reader, key) = (&self.node.reader, self.row.paste.key);
        let body = reader.bodies.get(&self.row, self.request).await;
        if body.is_err() {
            // Perhaps it was erased within the last second, and then 404 is the truth.
            reader.liveness.forget(key);
        }
        // A fetch may take any time, and the paste may have gone meanwhile.
        reader.find(key).await?.ok_or_else(Problem::no_paste)?;
        body
    }

    /// Burns a burn paste and counts the read. HEAD serves no text, so it does neither.
    pub async fn complete(self) -> Result<(), Problem> {
        if self.request.method() == Method::HEAD {
            return Ok(());
        }
        let paste = &self.row.paste;
        if paste.burn {
            Box::pin(self.node.reader.remove(&self.row)).await?;
            if paste.is_expired(time::now()) {
                return Err(Problem::no_paste());
            }
        }
        self.node.events.record(EventKind::Read, paste.id, Visit::new(self.request, self.reader.as_ref()));
        Ok(())
    }
}

/// What is no key names no paste.
pub fn key_in_path(request: &HttpRequest) -> Result<LinkKey, Problem> {
    key_and_extension(request).0.parse().map_err(|_| Problem::no_paste())
}

/// `KEY.rs` is the same paste as `KEY`: an extension only tells a page how to highlight it.
pub fn key_and_extension(request: &HttpRequest) -> (&str, Option<&str>) {
    let name = request.match_info().get("key").unwrap_or_default();
    (name.split_once('.').map_or(name, |(key, _)| key), options::extension(name))
}
