//! Abuse reports. The reports of one paste share one small document, and only so many pastes may wait for an admin.
//! Nothing is kept of who reported.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::accounts::Role;
use spillway_domain::paste::{LinkKey, PasteId};
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::{Collection, Index, PasteRow};
use spillway_domain::time;

use crate::auth::Callers;
use crate::http::{HttpResult, Problem};
use crate::limits::{Action, RateLimits};
use crate::read::{LOOKUPS_AT_ONCE, LivePastes};

pub const MAX_REASON_CHARS: usize = 500;
const REPORTS: Documents<PasteReports> = Documents::new(Collection::Reports, "");
const MAX_REASONS: usize = 5;
const MAX_REPORTED_PASTES: usize = 1000;
const WAIT_WHEN_FULL: Duration = Duration::from_secs(60 * 60);

/// All the reports of one paste.
#[derive(Default, Serialize, Deserialize)]
pub struct PasteReports {
    paste_id: PasteId,
    pub count: u64,
    /// The first few distinct reasons.
    pub reasons: Vec<String>,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

pub struct Reported {
    pub row: Arc<PasteRow>,
    pub report: PasteReports,
}

pub struct AbuseReports {
    pub index: Arc<dyn Index>,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub pastes: Arc<LivePastes>,
}

impl AbuseReports {
    /// Anyone who may read a paste may report it.
    pub async fn add(&self, request: &HttpRequest, key: LinkKey, reason: &str) -> HttpResult<()> {
        self.callers.refuse_cross_site(request)?;
        let reporter = self.callers.name(request).await?;
        let reason = reason.trim();
        if !(1..=MAX_REASON_CHARS).contains(&reason.chars().count()) {
            return Err(Problem::invalid(format!("a report's reason is 1 to {MAX_REASON_CHARS} characters")));
        }
        let paste_id = self.pastes.find_readable(request, key, reporter.as_ref()).await?.paste.id;
        // Reports are limited by address, since accounts may be free.
        self.limits.admit(Action::Report, request, None)?;

        let (index, document, now) = (&*self.index, REPORTS.named(paste_id), time::now());
        let is_first = document.get(index).await?.is_none();
        if is_first && index.all(Collection::Reports).await?.len() >= MAX_REPORTED_PASTES {
            return Err(Problem::too_many("too many reports wait for an admin: try again later", WAIT_WHEN_FULL));
        }
        let add = |report: &mut PasteReports| {
            if report.count == 0 {
                (report.paste_id, report.first_at) = (paste_id, now);
            }
            if report.reasons.len() < MAX_REASONS && !report.reasons.iter().any(|given| given == reason) {
                report.reasons.push(reason.to_owned());
            }
            (report.count, report.last_at) = (report.count + 1, now);
            Ok(())
        };
        document.update(index, add).await
    }

    /// Lists the reported pastes, the most reported first, and discards the reports of pastes that are gone.
    pub async fn list(&self, request: &HttpRequest) -> HttpResult<Vec<Reported>> {
        self.callers.require(request, Role::Admin).await?;
        let mut reported: Vec<Reported> = stream::iter(REPORTS.all(&*self.index).await?)
            .map(|(_, report)| self.unless_gone(report.value))
            .buffer_unordered(LOOKUPS_AT_ONCE)
            .try_filter_map(async |reported| Ok(reported))
            .try_collect()
            .await?;
        reported.sort_by_key(|Reported { report, .. }| (Reverse(report.count), report.first_at));
        Ok(reported)
    }

    pub async fn find(&self, request: &HttpRequest, id: PasteId) -> HttpResult<Reported> {
        self.callers.require(request, Role::Admin).await?;
        let report = REPORTS.named(id).get(&*self.index).await?.ok_or_else(no_report)?;
        self.unless_gone(report).await?.ok_or_else(Problem::no_paste)
    }

    /// Discards a paste's reports, and leaves the paste.
    pub async fn dismiss(&self, request: &HttpRequest, id: PasteId) -> HttpResult<()> {
        self.callers.require(request, Role::Admin).await?;
        if self.discard(id).await? { Ok(()) } else { Err(no_report()) }
    }

    pub(super) async fn discard(&self, id: PasteId) -> HttpResult<bool> {
        Ok(REPORTS.named(id).discard(&*self.index).await?)
    }

    async fn unless_gone(&self, report: PasteReports) -> HttpResult<Option<Reported>> {
        match self.pastes.find_by_id(report.paste_id).await? {
            Some(row) => Ok(Some(Reported { row, report })),
            None => self.discard(report.paste_id).await.map(|_| None),
        }
    }
}

fn no_report() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "no such report")
}
