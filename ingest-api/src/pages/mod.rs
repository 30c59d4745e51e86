//! What a browser sees.

use actix_web::dev::ServiceResponse;
use actix_web::http::header::ACCEPT;
use actix_web::web::ServiceConfig;
use actix_web::{HttpRequest, HttpResponse};
use spillway_domain::settings::Settings;

use crate::NodeRole;
use crate::node::Node;
use crate::problem::Problem;

pub struct Pages;

impl Pages {
    pub fn new(_settings: &Settings) -> Self {
        Self
    }
}

pub fn register(_app: &mut ServiceConfig, _role: NodeRole) {}

pub fn is_browser(request: &HttpRequest) -> bool {
    let names_html = |accept: &str| accept.to_ascii_lowercase().contains("text/html");
    request.headers().get_all(ACCEPT).any(|accept| accept.to_str().is_ok_and(names_html))
}

/// `GET /` for a browser.
pub async fn home(_node: &Node, _request: &HttpRequest) -> Result<HttpResponse, Problem> {
    Err(Problem::unavailable("this node serves no pages"))
}

/// `GET /KEY` for a browser. `extension` is what follows the key, and picks the syntax.
pub async fn paste(_node: &Node, _request: &HttpRequest, _extension: Option<&str>) -> Result<HttpResponse, Problem> {
    Err(Problem::unavailable("this node serves no pages"))
}

/// Restates a reply as a page, if it is a refusal and its client a browser.
pub fn explain(reply: ServiceResponse) -> ServiceResponse {
    reply
}

/// A refusal as a page.
pub fn refusal(_node: &Node, _request: &HttpRequest, _problem: &Problem) -> Option<HttpResponse> {
    None
}
