//! `DELETE /api/v1/pastes/KEY`: by the owner, an admin, or whoever holds the token.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use spillway_domain::accounts::Role;
use spillway_schemas::EventKind;

use crate::events::Visit;
use crate::node::Node;
use crate::problem::Problem;
use crate::read::key_in_path;

pub async fn delete(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let caller = node.callers.identify(&request).await?;
    let token = request.headers().get("x-token").map(|token| token.to_str().unwrap_or_default());
    if caller.is_none() && token.is_none() {
        return Err(Problem::unauthorized("deleting needs the paste's `X-Token`, or its owner's API key"));
    }
    let row = node.reader.find(key_in_path(&request)?).await?.ok_or_else(Problem::no_paste)?;
    let paste = &row.paste;

    let is_admin = caller.as_ref().is_some_and(|caller| caller.role == Role::Admin);
    let name = caller.map(|caller| caller.name);
    let is_owner = name.is_some() && name == paste.owner;
    let has_token = token.is_some_and(|token| node.stores.install.is_delete_token(paste.key, token));
    if !(is_admin || is_owner || has_token) {
        let cause = if token.is_some() { "the `X-Token` is not this paste's" } else { "this paste is not yours" };
        // A 403 would tell a stranger that a private paste exists.
        let may_know = paste.is_readable_by(name.as_ref());
        return Err(if may_know { Problem::new(StatusCode::FORBIDDEN, cause) } else { Problem::no_paste() });
    }
    node.reader.remove(&row).await?;
    node.events.record(EventKind::Delete, paste.id, Visit::new(&request, name));
    Ok(HttpResponse::NoContent().finish())
}
