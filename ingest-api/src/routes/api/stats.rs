//! `GET /api/v1/pastes/KEY/stats`

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use jiff::Timestamp;
use serde::Serialize;
use spillway_domain::services::statistics::{self, HourStats, PasteStats};
use utoipa::ToSchema;

use crate::http::{HttpResult, key_in_path};
use crate::read::Reader;
use crate::statistics::StatsReader;

#[derive(Serialize, ToSchema)]
struct Stats {
    #[serde(flatten)]
    total: Counts,
    /// When its text was last served.
    #[schema(value_type = Option<String>, format = DateTime, required)]
    last_accessed: Option<Timestamp>,
    /// The newest hours in which anything happened, oldest first.
    hours: Vec<Hour>,
    /// Only if a figure is known to be off, and then why.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
struct Hour {
    #[schema(value_type = String, format = DateTime)]
    hour: Timestamp,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Serialize, ToSchema)]
struct Counts {
    reads: i64,
    impressions: i64,
    /// Each counts once a day.
    visitors: i64,
    likes: i64,
    shares: i64,
}

impl From<statistics::Counts> for Counts {
    fn from(statistics::Counts { reads, impressions, visitors, likes, shares }: statistics::Counts) -> Self {
        Self { reads, impressions, visitors, likes, shares }
    }
}

/// Show how a paste has been read
#[utoipa::path(get, path = "/api/v1/pastes/{key}/stats", tag = "pastes",
    responses((status = 200, description = "Its totals and its hours", body = Stats)))]
pub async fn paste_stats(reader: Data<Reader>, stats: Data<StatsReader>, request: HttpRequest) -> HttpResult {
    // A malformed key is 404 whoever asks.
    key_in_path(&request)?;
    let id = reader.open(&request).await?.row.paste.id;
    let (PasteStats { total, last_accessed, hours }, warning) = stats.of_paste(id).await?;
    let hours = hours.into_iter().map(|HourStats { hour, counts }| Hour { hour, counts: counts.into() }).collect();
    Ok(HttpResponse::Ok().json(Stats { total: total.into(), last_accessed, hours, warning }))
}
