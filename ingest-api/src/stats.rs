//! What the lake knows of how pastes are read. It knows nothing of who may see them, so the index decides that.

use std::sync::Arc;

use actix_web::HttpRequest;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::paste::LinkKey;
use spillway_domain::services::statistics::PasteStats;
use spillway_domain::stores::index::PasteRow;
use spillway_schemas::EventKind;

use crate::budget::Class;
use crate::events::Visit;
use crate::list::{LIST_BYTES, LOOKUPS_AT_ONCE};
use crate::node::Node;
use crate::problem::Problem;

pub struct Trending {
    pub row: Arc<PasteRow>,
    /// In the last hour.
    pub reads: u64,
}

/// For whoever may read the paste. It burns nothing and counts no read.
pub async fn of_paste(node: &Node, request: &HttpRequest, key: LinkKey) -> Result<PasteStats, Problem> {
    let reader = node.callers.name(request).await?;
    let row = node.find_readable(request, key, reader.as_ref()).await?;
    Ok(node.services.statistics.paste(row.paste.id).await?)
}

/// Why `visitors` is too low, if it is known to be. It names no address, since anyone may read it.
pub async fn warning(node: &Node) -> Result<Option<&'static str>, Problem> {
    let warning = "`visitors` is too low: this server is behind a proxy that is not in its `trusted_proxies`";
    Ok(node.untrusted_proxy.find(&*node.stores.index).await?.map(|_| warning))
}

/// The most read of the pastes that are listed and alive. Each makes an impression.
pub async fn trending(node: &Node, request: &HttpRequest, limit: usize) -> Result<Vec<Trending>, Problem> {
    let visit = Visit::new(request, node.callers.identify(request).await?.as_ref());
    let _room = node.budget.reserve(Class::EventsAndLists, request, LIST_BYTES)?;
    let shown = stream::iter(node.services.statistics.trending().await?)
        .map(async |trend| {
            let row = node.find_by_id(trend.paste_id).await?.filter(|row| row.paste.is_listed());
            Ok::<_, Problem>(row.map(|row| Trending { row, reads: trend.reads.unsigned_abs() }))
        })
        .buffered(LOOKUPS_AT_ONCE)
        .try_filter_map(async |trending| Ok(trending))
        .take(limit);
    let shown: Vec<Trending> = shown.try_collect().await?;
    for Trending { row, .. } in &shown {
        node.events.record(EventKind::Impression, row.paste.id, visit.clone());
    }
    Ok(shown)
}
