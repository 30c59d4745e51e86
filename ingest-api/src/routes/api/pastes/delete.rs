//! `DELETE /api/v1/pastes/KEY`

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use crate::node::Node;
use crate::problem::Problem;
use crate::read::key_in_path;
use crate::remove;

/// Delete a paste, as its owner, as an admin or with its token
#[utoipa::path(delete, path = "/api/v1/pastes/{key}", tag = "pastes",
    params(("X-Token" = Option<String>, Header, nullable = false, description = "The upload's `delete_token`")),
    responses(
        (status = 204, description = "It is refused here from now on, and on every node within 2 s"),
        (status = 403, description = "The token is wrong, or the paste is another's"),
    ))]
pub async fn delete_paste(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let token = request.headers().get("x-token").map(|token| token.to_str().unwrap_or_default());
    remove::delete(&node, &request, key_in_path(&request)?, token).await?;
    Ok(HttpResponse::NoContent().finish())
}
