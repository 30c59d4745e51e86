//! The route table. Each handler is in the file that its path names.

mod api;
mod dialects;
pub mod endpoint;
mod health;
mod link;
mod raw;
mod upload;
mod usage;

use actix_web::http::StatusCode;
use actix_web::web::{self, ServiceConfig};
use actix_web::{HttpResponse, guard};

use self::endpoint::Endpoint;
use crate::problem::Problem;
use crate::{NodeRole, pages};

/// Paths are tried in order: the hottest goes first, and `/{key}`, which matches any word, last.
pub fn register(app: &mut ServiceConfig, role: NodeRole) {
    let at = |path| Endpoint::new(path, role);
    app.service(at("/raw/{key}").get(raw::get).head(raw::get)).service(api::scope(role));
    if role != NodeRole::Read {
        // Ahead of the other routes, since `curl -T sql` uploads a file that is named like one.
        app.service(at("/{key}").guard(guard::Put()).put(upload::create));
    }
    app.configure(|app| pages::register(app, role))
        .configure(|app| dialects::register(app, role))
        .service(at("/").get(usage::get).head(usage::get).post(upload::create).put(upload::create))
        .service(at("/healthz").get(health::live).head(health::live))
        .service(at("/readyz").get(health::ready).head(health::ready))
        .service(at("/{key}").get(link::get).head(link::get).put(upload::create).post(dialects::null_pointer::delete))
        .default_service(web::to(no_route));
}

async fn no_route() -> Result<HttpResponse, Problem> {
    Err(Problem::new(StatusCode::NOT_FOUND, "no such route"))
}
