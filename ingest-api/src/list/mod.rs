//! Lists of live pastes: the public ones and one's own, in pages and newest first, and the trending ones.

mod cursor;

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::Method;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::Stores;
use spillway_domain::accounts::Role;
use spillway_domain::services::statistics::Statistics;
use spillway_domain::stores::index::{ListEntry, Listing, PasteRow};
use spillway_schemas::EventKind;

use self::cursor::Cursors;
use crate::auth::Callers;
use crate::backpressure::{Class, MemoryBudget};
use crate::events::{EventBuffer, Visit};
use crate::http::{HttpResult, Problem, quote};
use crate::read::{LOOKUPS_AT_ONCE, LivePastes};

const DEFAULT_ITEMS: usize = 50;
const MAX_ITEMS: usize = 200;
/// A request reads the list this many times at most. Among many pastes that are gone, its page comes back short.
const MAX_ROUNDS: usize = 4;
const ENTRIES_A_ROUND: usize = MAX_ITEMS + 1;
/// The memory that building a list reserves in the budget.
const LIST_BYTES: usize = 128 << 10;

/// What becomes of a query parameter that lists do not take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownOptions {
    /// For programs, whose mistakes should show.
    Refuse,
    /// For pages, to whose links other sites add parameters.
    Ignore,
}

pub struct ListPage {
    pub rows: Vec<Arc<PasteRow>>,
    pub next: Option<String>,
}

pub struct Trending {
    pub row: Arc<PasteRow>,
    /// Reads in the last hour.
    pub reads: u64,
}

pub struct Lister {
    pub statistics: Arc<dyn Statistics>,
    pub stores: Stores,
    pub callers: Arc<Callers>,
    pub budget: MemoryBudget,
    pub pastes: Arc<LivePastes>,
    pub events: Arc<EventBuffer>,
}

impl Lister {
    /// A page of the public pastes, each of which makes an impression.
    pub async fn public(&self, request: &HttpRequest, unknown: UnknownOptions) -> HttpResult<ListPage> {
        let visit = Visit::new(request, self.callers.identify(request).await?.as_ref());
        let page = self.page(request, &Listing::Public, unknown).await?;
        self.record_impressions(request, page.rows.iter(), &visit);
        Ok(page)
    }

    /// A page of the caller's own pastes.
    pub async fn own(&self, request: &HttpRequest, unknown: UnknownOptions) -> HttpResult<ListPage> {
        let owner = self.callers.require(request, Role::User).await?.name;
        self.page(request, &Listing::OwnedBy(owner), unknown).await
    }

    /// The most read of the pastes that are listed and alive. Each makes an impression.
    pub async fn trending(&self, request: &HttpRequest, limit: usize) -> HttpResult<Vec<Trending>> {
        let visit = Visit::new(request, self.callers.identify(request).await?.as_ref());
        let _reservation = self.budget.reserve(Class::EventsAndLists, request, LIST_BYTES)?;
        let shown = stream::iter(self.statistics.trending().await?)
            .map(async |trend| {
                let row = self.pastes.find_by_id(trend.paste_id).await?.filter(|row| row.paste.is_listed());
                Ok::<_, Problem>(row.map(|row| Trending { row, reads: trend.reads.unsigned_abs() }))
            })
            .buffered(LOOKUPS_AT_ONCE)
            .try_filter_map(async |trending| Ok(trending))
            .take(limit);
        let shown: Vec<Trending> = shown.try_collect().await?;
        self.record_impressions(request, shown.iter().map(|trending| &trending.row), &visit);
        Ok(shown)
    }

    /// HEAD shows no paste, so it makes none.
    fn record_impressions<'a>(
        &self,
        request: &HttpRequest,
        rows: impl Iterator<Item = &'a Arc<PasteRow>>,
        visit: &Visit,
    ) {
        if request.method() != Method::HEAD {
            rows.for_each(|row| self.events.record(EventKind::Impression, row.paste.id, visit.clone()));
        }
    }

    /// The page that a request's `limit` and `cursor` ask for.
    async fn page(&self, request: &HttpRequest, listing: &Listing, unknown: UnknownOptions) -> HttpResult<ListPage> {
        let cursors = Cursors::new(&self.stores.install, listing);
        let (limit, mut after) = parse_query(request.query_string(), &cursors, unknown)?;
        let _reservation = self.budget.reserve(Class::EventsAndLists, request, LIST_BYTES)?;
        let mut rows = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let entries = self.stores.index.list(listing, after, ENTRIES_A_ROUND).await?;
            let mut found = stream::iter(&entries).map(|entry| self.pastes.find(entry.key)).buffered(LOOKUPS_AT_ONCE);
            for entry in &entries {
                if let Some(row) = found.try_next().await?.flatten() {
                    // A cursor is returned only if a live paste follows the page, so the last page has none.
                    if rows.len() == limit {
                        return Ok(ListPage { rows, next: after.map(|last| cursors.seal(last)) });
                    }
                    rows.push(row);
                }
                after = Some(*entry);
            }
            if entries.len() < ENTRIES_A_ROUND {
                return Ok(ListPage { rows, next: None });
            }
        }
        Ok(ListPage { rows, next: after.map(|last| cursors.seal(last)) })
    }
}

fn parse_query(query: &str, cursors: &Cursors, unknown: UnknownOptions) -> HttpResult<(usize, Option<ListEntry>)> {
    let (mut limit, mut after) = (None, None);
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let repeated = match &*name {
            "limit" => limit.replace(parse_limit(&value)?).is_some(),
            "cursor" => after.replace(cursors.open(&value)?).is_some(),
            _ if unknown == UnknownOptions::Ignore => false,
            _ => {
                return Err(Problem::invalid(format!("unknown option {}: lists take `limit`, `cursor`", quote(&name))));
            }
        };
        if repeated {
            return Err(Problem::invalid(format!("the option `{name}` is given twice")));
        }
    }
    Ok((limit.unwrap_or(DEFAULT_ITEMS), after))
}

fn parse_limit(text: &str) -> HttpResult<usize> {
    let limit = text.parse().ok().filter(|limit| (1..=MAX_ITEMS).contains(limit));
    limit.ok_or_else(|| Problem::invalid(format!("`limit` is a number from 1 to {MAX_ITEMS}")))
}
