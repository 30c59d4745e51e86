//! `/api/v1/keys`: one's own API keys.

use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::accounts::{ApiKey, NewKey};
use utoipa::ToSchema;

use crate::accounts;
use crate::body::{self, Limit};
use crate::node::Node;
use crate::problem::Problem;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KeyWanted {
    /// What the key is for.
    #[serde(default)]
    #[schema(max_length = 64)]
    label: String,
}

#[derive(Serialize, ToSchema)]
struct Key {
    id: String,
    label: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
}

impl From<ApiKey> for Key {
    fn from(key: ApiKey) -> Self {
        Self { id: key.id, label: key.label, created_at: key.created_at }
    }
}

#[derive(Serialize, ToSchema)]
struct KeyMade {
    #[serde(flatten)]
    key: Key,
    /// It cannot be shown again.
    api_key: String,
}

#[derive(Serialize, ToSchema)]
struct Keys {
    items: Vec<Key>,
}

/// List one's API keys, oldest first
#[utoipa::path(get, path = "/api/v1/keys", tag = "accounts", security(("api_key" = []), ("login" = [])),
    responses((status = 200, description = "The keys, without their secrets", body = Keys)))]
pub async fn list_keys(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let items = accounts::current(&node, &request).await?.keys.into_iter().map(Key::from).collect();
    Ok(HttpResponse::Ok().json(Keys { items }))
}

/// Make an API key
#[utoipa::path(post, path = "/api/v1/keys", tag = "accounts", security(("api_key" = []), ("login" = [])),
    request_body = KeyWanted,
    responses(
        (status = 201, description = "The key", body = KeyMade),
        (status = 409, description = "The user has as many keys as one may"),
    ))]
pub async fn add_key(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let KeyWanted { label } = body::json(&node, &request, payload, Limit::SMALL).await?;
    let NewKey { key, secret } = accounts::add_key(&node, &request, &label).await?;
    Ok(HttpResponse::Created().json(KeyMade { key: key.into(), api_key: secret }))
}

/// Revoke an API key
#[utoipa::path(delete, path = "/api/v1/keys/{id}", tag = "accounts", security(("api_key" = []), ("login" = [])),
    params(("id" = String, Path)),
    responses(
        (status = 204, description = "It is refused here from now on, and on every node within 2 s"),
        (status = 404, description = "The caller has no such key"),
    ))]
pub async fn revoke_key(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    accounts::revoke_key(&node, &request, request.match_info().query("id")).await?;
    Ok(HttpResponse::NoContent().finish())
}
