//! `POST /api/v1/pastes/KEY/reports` and `/api/v1/admin`: abuse reports, and taking pastes down.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::UserName;
use spillway_domain::paste::{PasteId, visibility_name};
use utoipa::ToSchema;

use super::reading::Summary;
use crate::abuse::{AbuseReports, PasteReports, Purge, Reported, Takedowns};
use crate::body::{BodyLimit, RequestBody};
use crate::http::{HttpResult, Problem, Urls, key_in_path};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReport {
    #[schema(min_length = 1, max_length = 500)]
    reason: String,
}

/// Report a paste to the admins
#[utoipa::path(post, path = "/api/v1/pastes/{key}/reports", tag = "abuse", request_body = NewReport,
    responses((status = 204, description = "The report is stored")))]
pub async fn report_paste(reports: Data<AbuseReports>, request: HttpRequest, body: RequestBody) -> HttpResult {
    let NewReport { reason } = body.json(BodyLimit::SMALL).await?;
    reports.add(&request, key_in_path(&request)?, &reason).await?;
    Ok(HttpResponse::NoContent().finish())
}

#[derive(Serialize, ToSchema)]
struct Reports<'a> {
    items: Vec<ReportedPaste<'a>>,
}

#[derive(Serialize, ToSchema)]
struct ReportedPaste<'a> {
    paste: Summary<'a>,
    #[schema(required)]
    owner: Option<&'a str>,
    count: u64,
    /// The first five that differ.
    reasons: &'a [String],
    #[schema(value_type = String, format = DateTime)]
    first_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    last_at: Timestamp,
}

impl<'a> ReportedPaste<'a> {
    fn new(Reported { row, report }: &'a Reported, links: &Urls) -> Self {
        let &PasteReports { count, ref reasons, first_at, last_at, .. } = report;
        let owner = row.paste.owner.as_ref().map(UserName::as_str);
        Self { paste: Summary::new(&row.paste, links), owner, count, reasons, first_at, last_at }
    }
}

/// List the reported pastes, the most reported first
#[utoipa::path(get, path = "/api/v1/admin/reports", tag = "abuse",
    security(("api_key" = ["admin"]), ("login" = ["admin"])),
    responses((status = 200, description = "All that are alive", body = Reports)))]
pub async fn list_reports(reports: Data<AbuseReports>, urls: Urls, request: HttpRequest) -> HttpResult {
    let reported = reports.list(&request).await?;
    let items = reported.iter().map(|reported| ReportedPaste::new(reported, &urls)).collect();
    Ok(HttpResponse::Ok().json(Reports { items }))
}

/// Dismiss a paste's reports
#[utoipa::path(delete, path = "/api/v1/admin/reports/{paste_id}", tag = "abuse",
    security(("api_key" = ["admin"]), ("login" = ["admin"])), params(("paste_id" = i64, Path)),
    responses(
        (status = 204, description = "The reports are gone, and the paste stays"),
        (status = 404, description = "The paste has no reports"),
    ))]
pub async fn dismiss_reports(reports: Data<AbuseReports>, request: HttpRequest) -> HttpResult {
    reports.dismiss(&request, id_in_path(&request)?).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// What an admin may know of a paste without its link.
#[derive(Serialize, ToSchema)]
struct PasteFacts<'a> {
    paste_id: i64,
    /// Null unless the paste is listed.
    #[schema(required)]
    key: Option<&'a str>,
    size: u32,
    visibility: &'a str,
    burn: bool,
    #[schema(required)]
    owner: Option<&'a str>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(required, value_type = Option<String>, format = DateTime)]
    expires_at: Option<Timestamp>,
}

/// Describe a paste by the id that the lake and `status` know it by
#[utoipa::path(get, path = "/api/v1/admin/pastes/{paste_id}", tag = "abuse",
    security(("api_key" = ["admin"]), ("login" = ["admin"])), params(("paste_id" = i64, Path)),
    responses(
        (status = 200, description = "It is alive", body = PasteFacts),
        (status = 404, description = "No such paste is alive"),
    ))]
pub async fn describe_paste(takedowns: Data<Takedowns>, request: HttpRequest) -> HttpResult {
    let paste = &takedowns.find_paste(&request, id_in_path(&request)?).await?.paste;
    Ok(HttpResponse::Ok().json(PasteFacts {
        paste_id: paste.id,
        key: paste.is_listed().then(|| paste.link.as_str()),
        size: paste.content_size(),
        visibility: visibility_name(paste.visibility),
        burn: paste.burn,
        owner: paste.owner.as_ref().map(UserName::as_str),
        created_at: paste.created_at,
        expires_at: paste.expires_at,
    }))
}

/// Remove a paste by the id that the lake knows it by
#[utoipa::path(delete, path = "/api/v1/admin/pastes/{paste_id}", tag = "abuse",
    security(("api_key" = ["admin"]), ("login" = ["admin"])), params(("paste_id" = i64, Path)),
    responses(
        (status = 204, description = "The paste and its reports are gone"),
        (status = 404, description = "No such paste is alive"),
    ))]
pub async fn remove_paste(takedowns: Data<Takedowns>, request: HttpRequest) -> HttpResult {
    takedowns.remove_paste(&request, id_in_path(&request)?).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Remove all of a user's pastes
#[utoipa::path(delete, path = "/api/v1/admin/users/{name}/pastes", tag = "abuse",
    security(("api_key" = ["admin"]), ("login" = ["admin"])), params(("name" = String, Path)),
    responses(
        (status = 200, description = "How many were removed", body = Purge),
        (status = 400, description = "That is no user's name"),
        (status = 404, description = "There is no such user"),
    ))]
pub async fn remove_users_pastes(takedowns: Data<Takedowns>, request: HttpRequest) -> HttpResult {
    Ok(HttpResponse::Ok().json(takedowns.remove_owned_by(&request, request.match_info().query("name")).await?))
}

fn id_in_path(request: &HttpRequest) -> HttpResult<PasteId> {
    request.match_info().query("paste_id").parse().map_err(|_| Problem::invalid("a `paste_id` is a whole number"))
}
