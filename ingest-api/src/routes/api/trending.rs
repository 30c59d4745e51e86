//! `GET /api/v1/trending`

use actix_web::web::{Data, Query};
use actix_web::{HttpRequest, HttpResponse};
use serde::{Deserialize, Serialize};
use spillway_domain::services::statistics::MAX_TRENDS;
use utoipa::{IntoParams, ToSchema};

use super::summary::Summary;
use crate::node::Node;
use crate::problem::Problem;
use crate::stats::{self, Trending};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Options {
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
#[utoipa::path(get, path = "/api/v1/trending", tag = "pastes", params(Options),
    responses(
        (status = 200, description = "The most read first", body = Trends),
        (status = 400, description = "A bad option"),
    ))]
pub async fn list_trending(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let rule = |cause: &str| Problem::invalid(format!("the one option is `limit`, from 1 to {MAX_TRENDS}: {cause}"));
    let options = Query::<Options>::from_query(request.query_string()).map_err(|error| rule(&error.to_string()))?;
    let limit = options.limit.unwrap_or(MAX_TRENDS);
    if !(1..=MAX_TRENDS).contains(&limit) {
        return Err(rule("it is out of range"));
    }
    let trending = stats::trending(&node, &request, limit).await?;
    let items = trending.iter().map(|Trending { row, reads }| Trend {
        paste: Summary::new(&row.paste, &node.links.of(&request)),
        reads: *reads,
    });
    Ok(HttpResponse::Ok().json(Trends { items: items.collect() }))
}
