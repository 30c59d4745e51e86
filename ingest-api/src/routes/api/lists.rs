//! `GET /api/v1/pastes`, `/public` and `/trending`: lists of pastes.

use actix_web::web::{Data, Query};
use actix_web::{HttpRequest, HttpResponse};
use serde::{Deserialize, Serialize};
use spillway_domain::services::statistics::MAX_TRENDS;
use utoipa::{IntoParams, ToSchema};

use super::reading::Summary;
use crate::http::{HttpResult, Problem, Urls};
use crate::list::{ListPage, Lister, UnknownOptions};

#[derive(Serialize, ToSchema)]
struct PastePage<'a> {
    items: Vec<Summary<'a>>,
    /// The `cursor` of the next page. Only null means the end: a page may be short.
    #[schema(required)]
    next: Option<&'a str>,
}

impl<'a> PastePage<'a> {
    fn new(page: &'a ListPage, links: &Urls) -> Self {
        Self {
            items: page.rows.iter().map(|row| Summary::new(&row.paste, links)).collect(),
            next: page.next.as_deref(),
        }
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes the query that `list` reads")]
struct PageOptions {
    #[param(minimum = 1, maximum = 200, default = 50)]
    limit: Option<usize>,
    /// The last page's `next`.
    cursor: Option<String>,
}

/// List one's own pastes, newest first
#[utoipa::path(get, path = "/api/v1/pastes", tag = "pastes", security(("api_key" = []), ("login" = [])),
    params(PageOptions),
    responses((status = 200, description = "A page", body = PastePage), (status = 400, description = "A bad option")))]
pub async fn list_own(lister: Data<Lister>, urls: Urls, request: HttpRequest) -> HttpResult {
    Ok(HttpResponse::Ok().json(PastePage::new(&lister.own(&request, UnknownOptions::Refuse).await?, &urls)))
}

/// List the public pastes, newest first
#[utoipa::path(get, path = "/api/v1/public", tag = "pastes", params(PageOptions),
    responses((status = 200, description = "A page", body = PastePage), (status = 400, description = "A bad option")))]
pub async fn list_public(lister: Data<Lister>, urls: Urls, request: HttpRequest) -> HttpResult {
    Ok(HttpResponse::Ok().json(PastePage::new(&lister.public(&request, UnknownOptions::Refuse).await?, &urls)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TrendingOptions {
    #[param(minimum = 1, maximum = 50, default = 50)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Trends<'a> {
    items: Vec<Trend<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Trend<'a> {
    #[serde(flatten)]
    paste: Summary<'a>,
    /// In the last hour.
    reads: u64,
}

/// List the public pastes that were read most in the last hour
#[utoipa::path(get, path = "/api/v1/trending", tag = "pastes", params(TrendingOptions),
    responses(
        (status = 200, description = "The most read first", body = Trends),
        (status = 400, description = "A bad option"),
    ))]
pub async fn list_trending(lister: Data<Lister>, urls: Urls, request: HttpRequest) -> HttpResult {
    let rule = |cause: &str| Problem::invalid(format!("the one option is `limit`, from 1 to {MAX_TRENDS}: {cause}"));
    let options =
        Query::<TrendingOptions>::from_query(request.query_string()).map_err(|error| rule(&error.to_string()))?;
    let limit = options.limit.unwrap_or(MAX_TRENDS);
    if !(1..=MAX_TRENDS).contains(&limit) {
        return Err(rule("it is out of range"));
    }
    let trending = lister.trending(&request, limit).await?;
    let items = trending.iter().map(|it| Trend { paste: Summary::new(&it.row.paste, &urls), reads: it.reads });
    Ok(HttpResponse::Ok().json(Trends { items: items.collect() }))
}
