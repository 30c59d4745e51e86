//! Takedowns: an admin removes pastes by id or by owner, without needing their keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use spillway_domain::UserName;
use spillway_domain::accounts::{self, AccountError, Role};
use spillway_domain::paste::{PasteId, PasteKey};
use spillway_domain::stores::index::{Index, Listing, PasteRow};
use utoipa::ToSchema;

use super::reports::AbuseReports;
use crate::auth::Callers;
use crate::http::{HttpResult, Problem};
use crate::read::{LOOKUPS_AT_ONCE, LivePastes};
use crate::remove::{DeletedBy, Remover};

const ENTRIES_A_ROUND: usize = 200;
/// No further round begins after this, so that the reply comes before a proxy gives up on it.
const PURGE_FOR: Duration = Duration::from_secs(20);

#[derive(Serialize, ToSchema)]
pub struct Purge {
    pub removed: usize,
    /// If not, time ran out: ask again.
    pub complete: bool,
}

pub struct Takedowns {
    pub index: Arc<dyn Index>,
    pub callers: Arc<Callers>,
    pub pastes: Arc<LivePastes>,
    pub remover: Arc<Remover>,
    pub reports: Arc<AbuseReports>,
}

impl Takedowns {
    /// For an admin who has only the paste's id.
    pub async fn find_paste(&self, request: &HttpRequest, id: PasteId) -> HttpResult<Arc<PasteRow>> {
        self.callers.require(request, Role::Admin).await?;
        self.pastes.find_by_id(id).await?.ok_or_else(Problem::no_paste)
    }

    pub async fn remove_paste(&self, request: &HttpRequest, id: PasteId) -> HttpResult<()> {
        let admin = self.callers.require(request, Role::Admin).await?.name;
        let row = self.pastes.find_by_id(id).await?.ok_or_else(Problem::no_paste)?;
        self.remover.delete_as(&row, DeletedBy::Admin(&admin)).await?;
        self.reports.discard(id).await.map(drop)
    }

    /// Removes a user's pastes newest first, private ones included.
    pub async fn remove_owned_by(&self, request: &HttpRequest, name: &str) -> HttpResult<Purge> {
        let admin = self.callers.require(request, Role::Admin).await?.name;
        let name: UserName = name.parse()?;
        let owner = accounts::find_user(&*self.index, &name).await?.ok_or(AccountError::NoUser(name))?;
        let listing = Listing::OwnedBy(owner.name);

        let (began, mut removed, mut after) = (Instant::now(), 0, None);
        loop {
            let entries = self.index.list(&listing, after, ENTRIES_A_ROUND).await?;
            let removals = stream::iter(&entries).map(|entry| self.remove_if_alive(entry.key, &admin));
            let outcomes: Vec<bool> = removals.buffer_unordered(LOOKUPS_AT_ONCE).try_collect().await?;
            removed += outcomes.into_iter().filter(|was_alive| *was_alive).count();
            let complete = entries.len() < ENTRIES_A_ROUND;
            if complete || began.elapsed() > PURGE_FOR {
                return Ok(Purge { removed, complete });
            }
            after = entries.last().copied();
        }
    }

    async fn remove_if_alive(&self, key: PasteKey, admin: &UserName) -> HttpResult<bool> {
        let Some(row) = self.pastes.find(key).await? else { return Ok(false) };
        match self.remover.delete_as(&row, DeletedBy::Admin(admin)).await {
            Err(problem) if problem.status == StatusCode::NOT_FOUND => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}
