//! What a browser sees. Every page is whole as the server sends it; scripts only enhance it. The pages hold no
//! rules of their own: they call what the API's routes call.

mod account;
mod assets;
mod components;
mod destination;
mod error_page;
mod idempotent_form;
mod layout;
mod lists;
mod login;
mod paste;
mod pipeline;
mod reports;
mod sign_on;
mod sql;

use actix_web::web::ServiceConfig;

use self::components::{Icon, chart, copyable, error_notice, humanize, table};
pub use self::error_page::error_page;
pub use self::idempotent_form::FormClaims;
use self::idempotent_form::{IdempotentForm, token_field};
pub use self::layout::{Layout, Page};
pub use self::paste::new::blank as home;
pub use self::paste::token::cookie as token_cookie;
pub use self::paste::view::{PasteViewer, show as paste};
use self::paste::{composer, confirm_burn, delete, download, edit, history, new, share, stats};
use crate::accounts::{CALLBACK_ROUTE, START_ROUTE};
use crate::http::{Endpoint, NodeRole};

/// No path here can hide a paste: a key is never all lower-case letters.
pub fn register(app: &mut ServiceConfig, role: NodeRole) {
    let at = |path| Endpoint::new(path, role);
    let (form, session_form) = (IdempotentForm::DEFAULT, IdempotentForm::NEW_SESSION);
    let paste_form = IdempotentForm::up_to(composer::limit);
    app.service(at("/assets/{name}").get(assets::get))
        .service(at("/favicon.ico").get(assets::favicon))
        .service(at("/robots.txt").get(assets::robots))
        .service(at("/new").get(new::blank).post(paste_form.serve(new::create)))
        .service(at("/public").get(lists::public))
        .service(at("/trending").get(lists::trending))
        .service(at("/mine").get(lists::own))
        .service(at("/login").get(login::show_form).post(session_form.serve(login::log_in)))
        .service(at(START_ROUTE).get(sign_on::start))
        .service(at(CALLBACK_ROUTE).get(sign_on::callback))
        .service(at("/signup").get(login::sign_up_form).post(session_form.serve(login::sign_up)))
        .service(at("/logout").post(login::log_out))
        .service(at("/account").get(account::show))
        .service(at("/account/keys").post(form.serve(account::add_key)))
        .service(at("/account/revoke").post(form.serve(account::revoke_key)))
        .service(at("/account/password").post(session_form.serve(account::change_password)))
        .service(at("/reports").get(reports::list).post(form.serve(reports::dismiss)))
        .service(at("/reports/{paste_id}/delete").get(reports::confirm_delete).post(form.serve(reports::delete)))
        .service(at("/sql").get(sql::open).post_that_reads(sql::submit))
        .service(at("/pipeline").get(pipeline::show))
        .service(at("/pipeline/{flow}/{order}").post(pipeline::control_flow))
        .service(at("/{key}/burn").get(confirm_burn::redeem).post_that_reads(confirm_burn::confirm))
        .service(at("/{key}/burnt").get(confirm_burn::shown))
        .service(at("/{key}/fork").get(new::fork))
        .service(at("/{key}/download").get(download::download))
        .service(at("/{key}/image/{number}").get(download::image))
        .service(at("/{key}/edit").get(edit::show_form).post(paste_form.serve(edit::save)))
        .service(at("/{key}/history").get(history::show))
        .service(at("/{key}/qr").get(share::qr_code))
        .service(at("/{key}/stats").get(stats::show))
        .service(at("/{key}/report").get(reports::show_form).post(form.serve(reports::send)))
        .service(at("/{key}/delete").get(delete::confirm).post(form.serve(delete::delete)));
}
