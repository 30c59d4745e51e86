//! Other pastebins' protocols, so that their clients work unchanged. What 0x0 and rustypaste add to an upload to `/`
//! is in `write/`.

mod hastebin;
pub mod null_pointer;
mod pastebin_com;

use actix_web::dev::Service;
use actix_web::web::{self, ServiceConfig};
use futures::TryFutureExt;

use super::endpoint::Endpoint;
use super::link;
use crate::NodeRole;

pub fn register(app: &mut ServiceConfig, role: NodeRole) {
    let at = |path| Endpoint::new(path, role);
    let documents = web::scope("/documents")
        .service(at("").post(hastebin::create))
        .service(at("/{key}").get(hastebin::show).head(hastebin::show))
        .wrap_fn(|request, routes| routes.call(request).map_ok(hastebin::restate));
    let api_post = web::scope("/api/api_post.php")
        .service(at("").post(pastebin_com::create))
        .wrap_fn(|request, routes| routes.call(request).map_ok(pastebin_com::restate));
    app.service(documents).service(api_post).service(at("/share/{key}").get(link::get).head(link::get));
}
