//! `POST /api/v1/sql`

use std::collections::BTreeMap;

use actix_web::http::StatusCode;
use actix_web::http::header::{Accept, Header, Quality};
use actix_web::mime::STAR;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use serde::Deserialize;
use serde_json::value::RawValue;
use spillway_domain::services::sql::{Format, MAX_PARAMETERS, Parameter, Query};
use spillway_domain::time;
use utoipa::ToSchema;

use crate::backpressure::{Class, MemoryBudget};
use crate::body::{BodyLimit, RequestBody};
use crate::http::{HttpResult, Problem};
use crate::sql::SqlRunner;

const LIMIT: BodyLimit =
    BodyLimit { bytes: 512 << 10, rule: "a query's JSON is at most 512 KiB", class: Class::LogsAndSql };
/// A wildcard in `Accept` picks the first format that it matches.
const FORMATS: [Format; 4] = [Format::Json, Format::Csv, Format::Arrow, Format::Parquet];

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SqlQuery {
    #[schema(example = "SELECT kind, count(*) AS n FROM events GROUP BY kind")]
    query: String,
    /// Reads the tables as they were then: an RFC 3339 time, a date, or how long ago.
    #[schema(example = "2h")]
    as_of: Option<String>,
    /// An array of the values of `$1`, `$2` and so on, or an object of those of `$name`.
    #[schema(value_type = Option<Vec<serde_json::Value>>)]
    params: Option<Box<RawValue>>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes JSON that the lake has written already")]
struct Rows {
    #[schema(value_type = Vec<Object>)]
    rows: (),
}

/// Run a read-only SQL query on the lake
#[utoipa::path(post, path = "/api/v1/sql", tag = "lake", security(("api_key" = ["analyst"]), ("login" = ["analyst"])),
    request_body = SqlQuery,
    responses(
        (status = 200, description = "The whole result, in the format that `Accept` asks for", content(
            (Rows = "application/json"),
            ("text/csv"),
            ("application/vnd.apache.arrow.stream"),
            ("application/vnd.apache.parquet"),
        )),
        (status = 403, description = "The user lacks the role, or may not read that table"),
        (status = 406, description = "`Accept` names none of the formats"),
        (status = 422, description = "The query needs more than the `sql` settings allow"),
        (status = 429, description = "Too many queries, by this user or at once"),
        (status = 500, description = "A table that it reads is damaged"),
    ))]
pub async fn run_sql(budget: Data<MemoryBudget>, runner: Data<SqlRunner>, body: RequestBody) -> HttpResult {
    let request = body.request.clone();
    let analyst = runner.admit(&request).await?;
    let format = accepted_format(&request)?;
    let SqlQuery { query: sql, as_of, params } = body.json(LIMIT).await?;
    let as_of = as_of.as_deref().map(time::parse_past_moment).transpose();
    let as_of = as_of.map_err(|rule| Problem::invalid(format!("`as_of` is not valid: {rule}")))?;
    let parameters = params.as_deref().map(parameters_of).transpose()?.unwrap_or_default();
    let query = Query { sql, as_of, parameters, ..Query::default() };
    let result = runner.run(analyst, query, |lake, query| lake.query(query, format)).await?;

    let reservation = budget.reserve(Class::LogsAndSql, &request, result.len())?;
    let (media_type, reply) = match format {
        Format::Json => (format.media_type(), [br#"{"rows":"#.as_slice(), result.trim_ascii_end(), b"}\n"].concat()),
        Format::Csv => ("text/csv; charset=utf-8", result.into()),
        Format::Arrow | Format::Parquet => (format.media_type(), result.into()),
    };
    Ok(HttpResponse::Ok().content_type(media_type).body(reservation.into_reply(reply)))
}

fn parameters_of(params: &RawValue) -> HttpResult<BTreeMap<String, Parameter>> {
    let by_place =
        |values: Vec<&RawValue>| values.into_iter().zip(1..).map(|(it, n)| (format!("{n}"), it.to_owned())).collect();
    let values: BTreeMap<String, Box<RawValue>> = (serde_json::from_str(params.get()).map(by_place))
        .or_else(|_| serde_json::from_str(params.get()))
        .map_err(|_| Problem::invalid("`params` must be an array or an object"))?;
    if values.len() > MAX_PARAMETERS {
        return Err(Problem::invalid(format!("a query has at most {MAX_PARAMETERS} parameters")));
    }
    Ok(values.into_iter().map(|(name, value)| (name, Parameter::Json(value.get().into()))).collect())
}

fn accepted_format(request: &HttpRequest) -> HttpResult<Format> {
    let mut accept = Accept::parse(request).ok().filter(|accept| !accept.is_empty()).unwrap_or_else(Accept::star);
    accept.retain(|range| range.quality > Quality::ZERO);
    let best = accept.ranked().into_iter().find_map(|range| {
        FORMATS.into_iter().find(|format| {
            let (kind, subtype) = format.media_type().split_once('/').unwrap_or_default();
            (range.type_() == STAR || range.type_() == kind) && (range.subtype() == STAR || range.subtype() == subtype)
        })
    });
    best.ok_or_else(|| {
        let formats = FORMATS.map(Format::media_type).join("`, `");
        Problem::new(StatusCode::NOT_ACCEPTABLE, format!("`Accept` must name one of `{formats}`"))
    })
}
