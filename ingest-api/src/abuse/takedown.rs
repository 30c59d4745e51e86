//! An admin's removal of pastes that they may not have the keys of.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use spillway_domain::UserName;
use spillway_domain::accounts::{self, AccountError, Role};
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::stores::index::{Listing, PasteRow};
use utoipa::ToSchema;

use super::reports;
use crate::list::LOOKUPS_AT_ONCE;
use crate::node::Node;
use crate::problem::Problem;
use crate::remove::{self, Remover};

const ENTRIES_A_ROUND: usize = 200;
/// No further round begins after this, so that the reply comes before a proxy gives up on it.
const PURGE_FOR: Duration = Duration::from_secs(20);

#[derive(Serialize, ToSchema)]
pub struct Purge {
    pub removed: usize,
    /// If not, time ran out: ask again.
    pub complete: bool,
}

/// For an admin who has only its id.
pub async fn find_paste(node: &Node, request: &HttpRequest, id: PasteId) -> Result<Arc<PasteRow>, Problem> {
    node.callers.require(request, Role::Admin).await?;
    node.find_by_id(id).await?.ok_or_else(Problem::no_paste)
}

pub async fn remove_paste(node: &Node, request: &HttpRequest, id: PasteId) -> Result<(), Problem> {
    let admin = node.callers.require(request, Role::Admin).await?.name;
    let row = node.find_by_id(id).await?.ok_or_else(Problem::no_paste)?;
    remove::carry_out(node, &row, Remover::Admin(&admin)).await?;
    reports::discard(node, id).await.map(drop)
}

/// Newest first, private ones included.
pub async fn remove_owned_by(node: &Node, request: &HttpRequest, name: &str) -> Result<Purge, Problem> {
    let admin = node.callers.require(request, Role::Admin).await?.name;
    let name: UserName = name.parse()?;
    let owner = accounts::find_user(&*node.stores.index, &name).await?.ok_or(AccountError::NoUser(name))?;
    let listing = Listing::OwnedBy(owner.name);

    let (began, mut removed, mut after) = (Instant::now(), 0, None);
    loop {
        let entries = node.stores.index.list(&listing, after, ENTRIES_A_ROUND).await?;
        let removals = stream::iter(&entries).map(|entry| remove_if_alive(node, entry.key, &admin));
        let outcomes: Vec<bool> = removals.buffer_unordered(LOOKUPS_AT_ONCE).try_collect().await?;
        removed += outcomes.into_iter().filter(|was_alive| *was_alive).count();
        let complete = entries.len() < ENTRIES_A_ROUND;
        if complete || began.elapsed() > PURGE_FOR {
            return Ok(Purge { removed, complete });
        }
        after = entries.last().copied();
    }
}

async fn remove_if_alive(node: &Node, key: PasteKey, admin: &UserName) -> Result<bool, Problem> {
    let Some(row) = node.reader.find(key).await? else { return Ok(false) };
    match remove::carry_out(node, &row, Remover::Admin(admin)).await {
        Err(problem) if problem.status == StatusCode::NOT_FOUND => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
