//! `GET /api/v1/openapi.json`: the handlers' own descriptions, completed with the answers that whole kinds of routes
//! share.

use std::sync::LazyLock;

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::{account, admin, events, keys, logs, pastes, public, sql, trending};
use crate::node::Node;
use crate::problem::{DOCUMENT_TYPE, Document};
use crate::routes::{health, link, raw, upload};

#[derive(OpenApi)]
#[openapi(
    info(title = "Spillway", description = "A pastebin built as an event pipeline."),
    paths(
        upload::create,
        raw::get,
        link::get,
        pastes::create::create_paste,
        pastes::list::list_own,
        pastes::show::show_paste,
        pastes::delete::delete_paste,
        pastes::stats::paste_stats,
        pastes::report::report_paste,
        public::list_public,
        trending::list_trending,
        events::post_events,
        logs::post_logs,
        sql::run_sql,
        account::sign_up,
        account::log_in,
        account::log_out,
        account::show_account,
        account::change_password,
        keys::list_keys,
        keys::add_key,
        keys::revoke_key,
        admin::list_reports,
        admin::dismiss_reports,
        admin::describe_paste,
        admin::remove_paste,
        admin::remove_users_pastes,
        health::live,
        health::ready,
        describe,
    ),
    components(schemas(Document)),
    security((), ("api_key" = []), ("login" = [])),
)]
struct Api;

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    let mut description = json!(Api::openapi());
    description["components"]["securitySchemes"] = json!({
        "api_key": {"type": "http", "scheme": "bearer"},
        "login": {"type": "apiKey", "in": "cookie"},
    });
    for (path, operations) in members(&mut description["paths"]) {
        for (method, operation) in members(operations).filter(|(_, operation)| operation["tags"][0] != "node") {
            add_shared_answers(path, method, operation);
        }
        if path.contains("{key}") {
            let schema = json!({"type": "string", "pattern": "^[A-Za-z0-9_-]{7}([A-Za-z0-9_-]{15})?$"});
            operations["parameters"] = json!([{"name": "key", "in": "path", "required": true, "schema": schema}]);
        }
    }
    description
});

/// Describe the API
#[utoipa::path(get, path = "/api/v1/openapi.json", tag = "node",
    responses((status = 200, description = "This document", body = Object)))]
pub async fn describe(node: Data<Node>, request: HttpRequest) -> HttpResponse {
    let mut description = DESCRIPTION.clone();
    description["components"]["securitySchemes"]["login"]["name"] = node.callers.cookie.name().into();
    description["servers"] = json!([{"url": node.links.of(&request).base}]);
    HttpResponse::Ok().json(description)
}

fn add_shared_answers(path: &str, method: &str, operation: &mut Value) {
    let (is_write, has_body) = (method != "get", operation.get("requestBody").is_some());
    let needs_role = operation.pointer("/security/0/api_key/0").is_some();
    let shared = [
        ("400", has_body, "The body or an option is not valid"),
        ("401", true, "The API key is wrong, or one is needed"),
        ("403", needs_role, "The user lacks the role"),
        ("403", is_write, "Another site made a browser send this"),
        ("404", path.contains("{key}"), "The paste is unknown, expired, removed or another's private one"),
        ("405", is_write && path != "/api/v1/sql", "This node serves reads only"),
        ("408", has_body, "The body arrived too slowly"),
        ("413", has_body, "The body is too large"),
        ("415", has_body, "The `Content-Encoding` is not `gzip`, `deflate` or `zstd`"),
        ("429", has_body || path.contains("{key}"), "A rate limit is reached"),
        ("503", true, "A store is down, or the node is full"),
    ];
    let responses = &mut operation["responses"];
    for (status, applies, meaning) in shared {
        if applies && responses.get(status).is_none() {
            responses[status] = json!({"description": meaning});
        }
    }
    for (status, response) in members(responses).filter(|(status, _)| status.starts_with(['4', '5'])) {
        response["content"] = if path.starts_with("/api/v1/") {
            json!({DOCUMENT_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}})
        } else {
            json!({"text/plain": {"schema": {"type": "string"}}})
        };
        if status == "429" || status == "503" {
            let seconds = json!({"description": "Seconds to wait", "required": true, "schema": {"type": "integer"}});
            response["headers"] = json!({"Retry-After": seconds});
        }
    }
    responses.sort_all_objects();
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flat_map(Map::iter_mut)
}
