//! `GET /KEY`: the link that people share.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use super::raw;
use crate::node::Node;
use crate::problem::Problem;
use crate::read::Reading;

pub async fn get(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let reading = Reading::open(&node, &request).await?;
    // Chat programs fetch a link to preview it, and that must burn nothing.
    if reading.row.paste.burn {
        let raw_url = node.links.raw(reading.row.paste.key);
        return Err(Problem::new(StatusCode::CONFLICT, format!("this paste can be read only once, at {raw_url}")));
    }
    raw::reply(reading).await
}
