//! Pages of a list of pastes, newest first, without those that are gone.

mod cursor;

use std::sync::Arc;

use actix_web::HttpRequest;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::accounts::Role;
use spillway_domain::stores::index::{ListEntry, Listing, PasteRow};
use spillway_schemas::EventKind;

use self::cursor::Cursors;
use crate::budget::Class;
use crate::events::Visit;
use crate::node::Node;
use crate::problem::{Problem, quote};

const DEFAULT_ITEMS: usize = 50;
const MAX_ITEMS: usize = 200;
/// A request reads the list this many times at most. Among many pastes that are gone, its page comes back short.
const MAX_ROUNDS: usize = 4;
const ENTRIES_A_ROUND: usize = MAX_ITEMS + 1;
pub const LOOKUPS_AT_ONCE: usize = 16;
/// What making a list counts as in the budget.
pub const LIST_BYTES: usize = 128 << 10;

pub struct Page {
    pub rows: Vec<Arc<PasteRow>>,
    pub next: Option<String>,
}

/// A page of the public pastes, each of which makes an impression.
pub async fn public(node: &Node, request: &HttpRequest) -> Result<Page, Problem> {
    let visit = Visit::new(request, node.callers.identify(request).await?.as_ref());
    let page = page(node, request, &Listing::Public).await?;
    for row in &page.rows {
        node.events.record(EventKind::Impression, row.paste.id, visit.clone());
    }
    Ok(page)
}

/// A page of the caller's own pastes.
pub async fn own(node: &Node, request: &HttpRequest) -> Result<Page, Problem> {
    let owner = node.callers.require(request, Role::User).await?.name;
    page(node, request, &Listing::OwnedBy(owner)).await
}

/// The page that a request's `limit` and `cursor` ask for.
async fn page(node: &Node, request: &HttpRequest, listing: &Listing) -> Result<Page, Problem> {
    let cursors = Cursors::new(&node.stores.install, listing);
    let (limit, mut after) = parse_query(request.query_string(), &cursors)?;
    let _room = node.budget.reserve(Class::EventsAndLists, request, LIST_BYTES)?;
    let mut rows = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let entries = node.stores.index.list(listing, after, ENTRIES_A_ROUND).await?;
        let mut found = stream::iter(&entries).map(|entry| node.reader.find(entry.key)).buffered(LOOKUPS_AT_ONCE);
        for entry in &entries {
            if let Some(row) = found.try_next().await?.flatten() {
                // Only a live paste beyond the page earns a cursor, so the last page says that it is the last.
                if rows.len() == limit {
                    return Ok(Page { rows, next: after.map(|last| cursors.seal(last)) });
                }
                rows.push(row);
            }
            after = Some(*entry);
        }
        if entries.len() < ENTRIES_A_ROUND {
            return Ok(Page { rows, next: None });
        }
    }
    Ok(Page { rows, next: after.map(|last| cursors.seal(last)) })
}

fn parse_query(query: &str, cursors: &Cursors) -> Result<(usize, Option<ListEntry>), Problem> {
    let (mut limit, mut after) = (None, None);
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let repeated = match &*name {
            "limit" => limit.replace(parse_limit(&value)?).is_some(),
            "cursor" => after.replace(cursors.open(&value)?).is_some(),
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

fn parse_limit(text: &str) -> Result<usize, Problem> {
    let limit = text.parse().ok().filter(|limit| (1..=MAX_ITEMS).contains(limit));
    limit.ok_or_else(|| Problem::invalid(format!("`limit` is a number from 1 to {MAX_ITEMS}")))
}
