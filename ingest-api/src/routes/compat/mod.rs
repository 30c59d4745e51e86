//! Other services' protocols, so that their clients work unchanged. What 0x0 and rustypaste add to an upload to `/`
//! is in `write/`.

mod hastebin;
mod otlp;
mod pastebin_com;
pub mod privatebin;
mod segment;
pub mod zero_x_zero;

use actix_web::dev::Service;
use actix_web::web::{self, ServiceConfig};
use futures::TryFutureExt;

use super::read;
use crate::http::Endpoint;
use crate::http::NodeRole;

pub fn register(app: &mut ServiceConfig, role: NodeRole) {
    let at = |path| Endpoint::new(path, role);
    let documents = web::scope("/documents")
        .service(at("").post(hastebin::create))
        .service(at("/{key}").get(hastebin::show))
        .wrap_fn(|request, routes| routes.call(request).map_ok(hastebin::rewrite_error));
    let api_post = web::scope("/api/api_post.php")
        .service(at("").post(pastebin_com::create))
        .wrap_fn(|request, routes| routes.call(request).map_ok(pastebin_com::rewrite_error));
    app.service(documents).service(api_post).service(at("/share/{key}").get(read::link));
    app.service(otlp::scope(role)).service(segment::scope(role));
}
