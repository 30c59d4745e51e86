//! What a browser sees. Every page is whole as the server sends it; scripts only add comforts. The pages hold no
//! rules of their own: they call what the API's routes call.

mod account;
mod assets;
mod frame;
mod lists;
mod login;
mod once;
mod paint;
mod parts;
mod paste;
mod pipeline;
mod refusal;
mod reports;
mod sql;

use actix_web::HttpRequest;
use actix_web::http::header::ACCEPT;
use actix_web::web::ServiceConfig;

use self::once::Once;
use self::paint::Painter;
pub use self::paint::is_language;
pub use self::paste::new::home;
pub use self::paste::view::show as paste;
use self::pipeline::Watch;
pub use self::refusal::explain;
use crate::NodeRole;
use crate::routes::endpoint::Endpoint;

pub struct Pages {
    painter: Painter,
    watch: Watch,
}

impl Pages {
    pub fn new() -> Self {
        Self { painter: Painter::new(), watch: Watch::default() }
    }
}

/// No path here can hide a paste: a key is never all lower-case letters.
pub fn register(app: &mut ServiceConfig, role: NodeRole) {
    let at = |path| Endpoint::new(path, role);
    app.service(at("/assets/{name}").get(assets::get))
        .service(at("/favicon.ico").get(assets::favicon))
        .service(at("/robots.txt").get(assets::robots))
        .service(at("/new").get(paste::new::blank).post(Once::up_to(paste::new::LIMIT).serve(paste::new::create)))
        .service(at("/public").get(lists::public))
        .service(at("/trending").get(lists::trending))
        .service(at("/mine").get(lists::own))
        .service(at("/login").get(login::show_form).post(Once::LOGIN.serve(login::log_in)))
        .service(at("/signup").get(login::sign_up_form).post(Once::LOGIN.serve(login::sign_up)))
        .service(at("/logout").post(login::log_out))
        .service(at("/account").get(account::show))
        .service(at("/account/keys").post(Once::FORM.serve(account::add_key)))
        .service(at("/account/revoke").post(Once::FORM.serve(account::revoke_key)))
        .service(at("/account/password").post(Once::LOGIN.serve(account::change_password)))
        .service(at("/reports").get(reports::list).post(Once::FORM.serve(reports::settle)))
        .service(at("/sql").get(sql::open).post_that_reads(sql::submit))
        .service(at("/pipeline").get(pipeline::show))
        .service(at("/pipeline/{flow}/{order}").post(pipeline::steer))
        .service(at("/{key}/burn").get(paste::burn::redeem).post_that_reads(paste::burn::confirm))
        .service(at("/{key}/burnt").get(paste::burn::shown))
        .service(at("/{key}/fork").get(paste::new::fork))
        .service(at("/{key}/download").get(paste::files::download))
        .service(at("/{key}/qr").get(paste::files::qr_code))
        .service(at("/{key}/stats").get(paste::stats::show))
        .service(at("/{key}/report").get(paste::report::show_form).post(Once::FORM.serve(paste::report::send)))
        .service(at("/{key}/delete").get(paste::delete::confirm).post(Once::FORM.serve(paste::delete::delete)));
}

pub fn is_browser(request: &HttpRequest) -> bool {
    let names_html = |accept: &str| accept.to_ascii_lowercase().contains("text/html");
    request.headers().get_all(ACCEPT).any(|accept| accept.to_str().is_ok_and(names_html))
}
