//! `/api/v1/users`, `/login`, `/logout` and `/account`

use actix_web::http::StatusCode;
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::accounts::User;
use utoipa::ToSchema;

use crate::accounts::{self, LoggedIn};
use crate::body::{self, Limit};
use crate::node::Node;
use crate::problem::Problem;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Credentials {
    #[schema(pattern = "^[A-Za-z0-9._@-]{1,64}$")]
    name: String,
    #[schema(min_length = 8, max_length = 256, format = Password)]
    password: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PasswordChange {
    /// Needed unless the user has no password yet.
    #[schema(format = Password)]
    current: Option<String>,
    #[schema(min_length = 8, max_length = 256, format = Password)]
    new: String,
}

#[derive(Serialize, ToSchema)]
struct Account<'a> {
    id: &'a str,
    name: &'a str,
    #[schema(pattern = "^(user|producer|analyst|admin)$")]
    role: &'a str,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    has_password: bool,
}

impl<'a> From<&'a User> for Account<'a> {
    fn from(user: &'a User) -> Self {
        let User { id, name, role, created_at, .. } = user;
        Self { id, name: name.as_str(), role: role.name(), created_at: *created_at, has_password: user.has_password() }
    }
}

/// Sign up, and log in
#[utoipa::path(post, path = "/api/v1/users", tag = "accounts", request_body = Credentials,
    responses(
        (status = 201, description = "The new account. The reply sets the login's cookie", body = Account),
        (status = 403, description = "`auth.sign_up` is off"),
        (status = 409, description = "The name is taken"),
    ))]
pub async fn sign_up(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let Credentials { name, password } = body::json(&node, &request, payload, Limit::SMALL).await?;
    Ok(welcome(StatusCode::CREATED, accounts::sign_up(&node, &request, &name, &password).await?))
}

/// Log in
#[utoipa::path(post, path = "/api/v1/login", tag = "accounts", request_body = Credentials,
    responses(
        (status = 200, description = "The account. The reply sets the login's cookie", body = Account),
        (status = 401, description = "The name or the password is wrong, or the user is disabled"),
    ))]
pub async fn log_in(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let Credentials { name, password } = body::json(&node, &request, payload, Limit::SMALL).await?;
    Ok(welcome(StatusCode::OK, accounts::log_in(&node, &request, &name, &password).await?))
}

/// End the login whose cookie is sent
#[utoipa::path(post, path = "/api/v1/logout", tag = "accounts",
    responses((status = 204, description = "There is no such login any more")))]
pub async fn log_out(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::NoContent().cookie(accounts::log_out(&node, &request).await?).finish())
}

/// Show one's own account
#[utoipa::path(get, path = "/api/v1/account", tag = "accounts", security(("api_key" = []), ("login" = [])),
    responses((status = 200, description = "The account", body = Account)))]
pub async fn show_account(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok().json(Account::from(&accounts::current(&node, &request).await?)))
}

/// Change one's password, and end all of one's logins
#[utoipa::path(put, path = "/api/v1/account/password", tag = "accounts", security(("api_key" = []), ("login" = [])),
    request_body = PasswordChange,
    responses(
        (status = 200, description = "The account. The reply sets a new login's cookie", body = Account),
        (status = 403, description = "The current password is wrong"),
    ))]
pub async fn change_password(
    node: Data<Node>,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse, Problem> {
    let PasswordChange { current, new } = body::json(&node, &request, payload, Limit::SMALL).await?;
    Ok(welcome(StatusCode::OK, accounts::change_password(&node, &request, current.as_deref(), &new).await?))
}

fn welcome(status: StatusCode, LoggedIn { user, cookie }: LoggedIn) -> HttpResponse {
    HttpResponse::build(status).cookie(cookie).json(Account::from(&user))
}
