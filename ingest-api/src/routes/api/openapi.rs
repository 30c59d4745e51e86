//! `GET /api/v1/openapi.json`: the handlers' own descriptions, completed with the answers that whole kinds of routes
//! share.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::web::Data;
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::{abuse, account, batches, lists, pastes, reading, sql, stats};
use crate::auth::Callers;
use crate::http::{DOCUMENT_TYPE, Document, Urls};
use crate::routes::{health, read, upload};

#[derive(OpenApi)]
#[openapi(
    info(title = "Spillway", description = "A pastebin built as an event pipeline."),
    paths(
        upload::create,
        read::raw,
        read::file,
        read::link,
        pastes::create_paste,
        lists::list_own,
        reading::show_paste,
        reading::list_revisions,
        pastes::edit_paste,
        pastes::delete_paste,
        stats::paste_stats,
        abuse::report_paste,
        lists::list_public,
        lists::list_trending,
        batches::post_events,
        batches::post_logs,
        sql::run_sql,
        account::sign_up,
        account::log_in,
        account::log_out,
        account::show_account,
        account::change_password,
        account::list_keys,
        account::add_key,
        account::revoke_key,
        abuse::list_reports,
        abuse::dismiss_reports,
        abuse::describe_paste,
        abuse::remove_paste,
        abuse::remove_users_pastes,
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
pub async fn describe(urls: Urls, callers: Data<Callers>) -> HttpResponse {
    let mut description = DESCRIPTION.clone();
    description["components"]["securitySchemes"]["login"]["name"] = callers.cookie.name.as_str().into();
    description["servers"] = json!([{"url": urls.base}]);
    HttpResponse::Ok().json(description)
}

fn add_shared_answers(path: &str, method: &str, operation: &mut Value) {
    let (is_write, has_body) = (method != "get", operation.get("requestBody").is_some());
    let needs_role = operation.pointer("/security/0/api_key/0").is_some();
    let shared = [
        ("400", has_body, "The body or an option is not valid"),
        ("400", path.contains("{paste_id}"), "That is no number"),
        ("400", path.contains("{key}"), "`revision` is no number from 1"),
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
