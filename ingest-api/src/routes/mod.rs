//! The route table. Each handler is in the file that its path names.

mod api;
mod compat;
mod health;
mod read;
mod upload;
mod usage;

use actix_web::guard;
use actix_web::web::{self, ServiceConfig};

pub use self::health::Readiness;
use crate::http::{Endpoint, NodeRole, no_route};
use crate::pages;

/// Paths are tried in order: the hottest goes first, and `/{key}`, which matches any word, last.
pub fn register(app: &mut ServiceConfig, role: NodeRole) {
    let at = |path| Endpoint::new(path, role);
    app.service(at("/raw/{key}").get(read::raw)).service(api::scope(role));
    app.service(at("/raw/{key}/{name}").get(read::file));
    if role != NodeRole::Read {
        // Ahead of the other routes, since `curl -T sql` uploads a file that is named like one.
        app.service(at("/{key}").guard(guard::Put()).put(upload::create));
    }
    app.configure(|app| pages::register(app, role))
        .configure(|app| compat::register(app, role))
        .service(compat::privatebin::scope(role))
        .service(at("/").get(usage::get).post(upload::create).put(upload::create))
        .service(at("/healthz").get(health::live))
        .service(at("/readyz").get(health::ready))
        .service(at("/{key}").get(read::link).put(upload::create).post(compat::zero_x_zero::delete))
        .default_service(web::to(no_route));
}
