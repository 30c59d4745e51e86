//! `/api/v1/users`, `/login`, `/logout`, `/account` and `/keys`: one's own account, sessions and API keys.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::accounts::{ApiKey, NewKey, User};
use utoipa::ToSchema;

use crate::accounts::{Accounts, LoggedIn};
use crate::body::{BodyLimit, RequestBody};
use crate::http::HttpResult;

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
    /// Whether the user logs in by single sign-on.
    has_sign_on: bool,
}

impl<'a> From<&'a User> for Account<'a> {
    fn from(user: &'a User) -> Self {
        let User { id, name, role, created_at, .. } = user;
        Self {
            id,
            name: name.as_str(),
            role: role.name(),
            created_at: *created_at,
            has_password: user.has_password(),
            has_sign_on: user.has_sign_on(),
        }
    }
}

/// Sign up, and log in
#[utoipa::path(post, path = "/api/v1/users", tag = "accounts", request_body = Credentials,
    responses(
        (status = 201, description = "The new account. The reply sets the login's cookie", body = Account),
        (status = 403, description = "`auth.sign_up` is off"),
        (status = 409, description = "The name is taken"),
    ))]
pub async fn sign_up(accounts: Data<Accounts>, request: HttpRequest, body: RequestBody) -> HttpResult {
    let Credentials { name, password } = body.json(BodyLimit::SMALL).await?;
    Ok(welcome(StatusCode::CREATED, accounts.sign_up(&request, &name, &password).await?))
}

/// Log in
#[utoipa::path(post, path = "/api/v1/login", tag = "accounts", request_body = Credentials,
    responses(
        (status = 200, description = "The account. The reply sets the login's cookie", body = Account),
        (status = 401, description = "The name or the password is wrong, or the user is disabled"),
    ))]
pub async fn log_in(accounts: Data<Accounts>, request: HttpRequest, body: RequestBody) -> HttpResult {
    let Credentials { name, password } = body.json(BodyLimit::SMALL).await?;
    Ok(welcome(StatusCode::OK, accounts.log_in(&request, &name, &password).await?))
}

/// End the login whose cookie is sent
#[utoipa::path(post, path = "/api/v1/logout", tag = "accounts",
    responses((status = 204, description = "There is no such login any more")))]
pub async fn log_out(accounts: Data<Accounts>, request: HttpRequest) -> HttpResult {
    Ok(HttpResponse::NoContent().cookie(accounts.log_out(&request).await?).finish())
}

/// Show one's own account
#[utoipa::path(get, path = "/api/v1/account", tag = "accounts", security(("api_key" = []), ("login" = [])),
    responses((status = 200, description = "The account", body = Account)))]
pub async fn show_account(accounts: Data<Accounts>, request: HttpRequest) -> HttpResult {
    Ok(HttpResponse::Ok().json(Account::from(&accounts.current(&request).await?)))
}

/// Change one's password, and end all of one's logins
#[utoipa::path(put, path = "/api/v1/account/password", tag = "accounts", security(("api_key" = []), ("login" = [])),
    request_body = PasswordChange,
    responses(
        (status = 200, description = "The account. The reply sets a new login's cookie", body = Account),
        (status = 403, description = "The current password is wrong, or the user logs in by single sign-on"),
    ))]
pub async fn change_password(accounts: Data<Accounts>, request: HttpRequest, body: RequestBody) -> HttpResult {
    let PasswordChange { current, new } = body.json(BodyLimit::SMALL).await?;
    Ok(welcome(StatusCode::OK, accounts.change_password(&request, current.as_deref(), &new).await?))
}

fn welcome(status: StatusCode, LoggedIn { user, cookie }: LoggedIn) -> HttpResponse {
    HttpResponse::build(status).cookie(cookie).json(Account::from(&user))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KeyWanted {
    /// What the key is for.
    #[serde(default)]
    #[schema(max_length = 64)]
    label: String,
}

#[derive(Serialize, ToSchema)]
struct Key {
    id: String,
    label: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
}

impl From<ApiKey> for Key {
    fn from(key: ApiKey) -> Self {
        Self { id: key.id, label: key.label, created_at: key.created_at }
    }
}

#[derive(Serialize, ToSchema)]
struct KeyMade {
    #[serde(flatten)]
    key: Key,
    /// It cannot be shown again.
    api_key: String,
}

#[derive(Serialize, ToSchema)]
struct Keys {
    items: Vec<Key>,
}

/// List one's API keys, oldest first
#[utoipa::path(get, path = "/api/v1/keys", tag = "accounts", security(("api_key" = []), ("login" = [])),
    responses((status = 200, description = "The keys, without their secrets", body = Keys)))]
pub async fn list_keys(accounts: Data<Accounts>, request: HttpRequest) -> HttpResult {
    let items = accounts.current(&request).await?.keys.into_iter().map(Key::from).collect();
    Ok(HttpResponse::Ok().json(Keys { items }))
}

/// Make an API key
#[utoipa::path(post, path = "/api/v1/keys", tag = "accounts", security(("api_key" = []), ("login" = [])),
    request_body = KeyWanted,
    responses(
        (status = 201, description = "The key", body = KeyMade),
        (status = 409, description = "The user has as many keys as one may"),
    ))]
pub async fn add_key(accounts: Data<Accounts>, request: HttpRequest, body: RequestBody) -> HttpResult {
    let KeyWanted { label } = body.json(BodyLimit::SMALL).await?;
    let NewKey { key, secret } = accounts.add_key(&request, &label).await?;
    Ok(HttpResponse::Created().json(KeyMade { key: key.into(), api_key: secret }))
}

/// Revoke an API key
#[utoipa::path(delete, path = "/api/v1/keys/{id}", tag = "accounts", security(("api_key" = []), ("login" = [])),
    params(("id" = String, Path)),
    responses(
        (status = 204, description = "It is refused here from now on, and on every node within 2 s"),
        (status = 404, description = "The caller has no such key"),
    ))]
pub async fn revoke_key(accounts: Data<Accounts>, request: HttpRequest) -> HttpResult {
    accounts.revoke_key(&request, request.match_info().query("id")).await?;
    Ok(HttpResponse::NoContent().finish())
}
