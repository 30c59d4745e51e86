//! `/api/v1`: JSON in and out, with errors as problem documents. A handler's doc comment is its summary in the
//! OpenAPI description.

mod abuse;
mod account;
mod batches;
mod lists;
mod openapi;
mod pastes;
mod reading;
mod sql;
mod stats;

use actix_web::dev::{HttpServiceFactory, Service};
use actix_web::web;
use futures::TryFutureExt;

use crate::http::{Endpoint, NodeRole, Problem, no_route};

pub fn scope(role: NodeRole) -> impl HttpServiceFactory {
    let at = |path| Endpoint::new(path, role);
    web::scope("/api/v1")
        .service(at("/pastes").get(lists::list_own).post(pastes::create_paste))
        .service(at("/events").post(batches::post_events))
        .service(at("/logs").post(batches::post_logs))
        .service(at("/pastes/{key}").get(reading::show_paste).put(pastes::edit_paste).delete(pastes::delete_paste))
        .service(at("/pastes/{key}/revisions").get(reading::list_revisions))
        .service(at("/pastes/{key}/stats").get(stats::paste_stats))
        .service(at("/pastes/{key}/reports").post(abuse::report_paste))
        .service(at("/public").get(lists::list_public))
        .service(at("/trending").get(lists::list_trending))
        .service(at("/sql").post_that_reads(sql::run_sql))
        .service(at("/users").post(account::sign_up))
        .service(at("/login").post(account::log_in))
        .service(at("/logout").post(account::log_out))
        .service(at("/account").get(account::show_account))
        .service(at("/account/password").put(account::change_password))
        .service(at("/keys").get(account::list_keys).post(account::add_key))
        .service(at("/keys/{id}").delete(account::revoke_key))
        .service(at("/admin/reports").get(abuse::list_reports))
        .service(at("/admin/reports/{paste_id}").delete(abuse::dismiss_reports))
        .service(at("/admin/pastes/{paste_id}").get(abuse::describe_paste).delete(abuse::remove_paste))
        .service(at("/admin/users/{name}/pastes").delete(abuse::remove_users_pastes))
        .service(at("/openapi.json").get(openapi::describe))
        .default_service(web::to(no_route))
        .wrap_fn(|request, routes| routes.call(request).map_ok(Problem::as_document))
}
