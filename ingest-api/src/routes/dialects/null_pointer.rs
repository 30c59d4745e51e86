//! 0x0, "the null pointer": `POST /KEY` with the fields `token` and `delete`.

use actix_web::HttpRequest;
use actix_web::web::{Data, Payload};

use crate::body::Limit;
use crate::node::Node;
use crate::problem::Problem;
use crate::read::key_in_path;
use crate::remove;
use crate::write::form::Form;

const LIMIT: Limit =
    Limit { bytes: 4 << 10, rule: "a form that deletes a paste is at most 4 KiB: upload to `/`", ..Limit::SMALL };

pub async fn delete(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<&'static str, Problem> {
    let mut form = Form::receive(&node, &request, payload, LIMIT).await?;
    if form.take("delete")?.is_none() {
        let cause = "a paste never changes: post `token` and `delete` here to remove it, or upload a new one to `/`";
        return Err(Problem::invalid(cause));
    }
    let token = form.take("token")?;
    form.refuse_the_rest()?;
    let token = token.as_deref().map(String::from_utf8_lossy);
    remove::delete(&node, &request, key_in_path(&request)?, token.as_deref()).await?;
    Ok("deleted\n")
}
