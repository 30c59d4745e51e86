//! `/api/v1`: JSON in and out, with errors as problem documents. A handler's doc comment is its summary in the
//! OpenAPI description.

mod account;
mod admin;
mod events;
mod keys;
mod logs;
mod openapi;
mod pastes;
mod public;
mod sql;
mod summary;
mod trending;

use actix_web::dev::{HttpServiceFactory, Service};
use actix_web::web;
use futures::TryFutureExt;

use self::pastes::{create, delete, list, report, show, stats};
use super::endpoint::Endpoint;
use super::no_route;
use crate::NodeRole;
use crate::problem::Problem;

pub fn scope(role: NodeRole) -> impl HttpServiceFactory {
    let at = |path| Endpoint::new(path, role);
    web::scope("/api/v1")
        .service(at("/pastes").get(list::list_own).post(create::create_paste))
        .service(at("/events").post(events::post_events))
        .service(at("/logs").post(logs::post_logs))
        .service(at("/pastes/{key}").get(show::show_paste).head(show::show_paste).delete(delete::delete_paste))
        .service(at("/pastes/{key}/stats").get(stats::paste_stats))
        .service(at("/pastes/{key}/reports").post(report::report_paste))
        .service(at("/public").get(public::list_public))
        .service(at("/trending").get(trending::list_trending))
        .service(at("/sql").post_that_reads(sql::run_sql))
        .service(at("/users").post(account::sign_up))
        .service(at("/login").post(account::log_in))
        .service(at("/logout").post(account::log_out))
        .service(at("/account").get(account::show_account))
        .service(at("/account/password").put(account::change_password))
        .service(at("/keys").get(keys::list_keys).post(keys::add_key))
        .service(at("/keys/{id}").delete(keys::revoke_key))
        .service(at("/admin/reports").get(admin::list_reports))
        .service(at("/admin/reports/{paste_id}").delete(admin::dismiss_reports))
        .service(at("/admin/pastes/{paste_id}").get(admin::describe_paste).delete(admin::remove_paste))
        .service(at("/admin/users/{name}/pastes").delete(admin::remove_users_pastes))
        .service(at("/openapi.json").get(openapi::describe))
        .default_service(web::to(no_route))
        .wrap_fn(|request, routes| routes.call(request).map_ok(Problem::as_document))
}
