//! What people do with their own accounts, through JSON routes and pages alike. Each function checks who may, and how
//! often.

mod hasher;

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::cookie::Cookie;
use spillway_domain::UserName;
use spillway_domain::accounts::{self, AccountError, NewKey, Password, Role, User};

pub use self::hasher::Hasher;
use crate::callers::{refuse_cross_site, wrong_key};
use crate::limits::Action;
use crate::node::Node;
use crate::problem::Problem;

pub struct LoggedIn {
    pub user: User,
    /// For the reply to set.
    pub cookie: Cookie<'static>,
}

pub async fn sign_up(node: &Node, request: &HttpRequest, name: &str, password: &str) -> Result<LoggedIn, Problem> {
    refuse_cross_site(node, request)?;
    if !node.settings.auth.sign_up {
        return Err(Problem::forbidden("this server takes no sign-ups: ask its operator for an account"));
    }
    let (name, password): (UserName, Password) = (name.parse()?, password.parse()?);
    node.limits.admit(Action::SignUp, request, None)?;
    let user = accounts::sign_up(&*node.stores.index, name, node.hasher.hash(password).await?).await?;
    start(node, request, user, None).await
}

/// An unknown name, a wrong password and a disabled user get the same answer, after the same work.
pub async fn log_in(node: &Node, request: &HttpRequest, name: &str, password: &str) -> Result<LoggedIn, Problem> {
    let wrong = || Problem::unauthorized("the name or the password is wrong");
    refuse_cross_site(node, request)?;
    node.limits.admit(Action::Login, request, None)?;
    let name: UserName = name.parse().map_err(|_| wrong())?;
    node.limits.admit(Action::PasswordTry, request, Some(&name.folded()))?;
    let user = accounts::find_user(&*node.stores.index, &name).await?.filter(|user| !user.disabled);
    let matches = node.hasher.check(password, user.as_ref().and_then(|user| user.password.clone())).await?;
    start(node, request, user.filter(|_| matches).ok_or_else(wrong)?, None).await
}

/// For users who have no password. The login ends when the key is revoked.
pub async fn log_in_with_key(node: &Node, request: &HttpRequest, api_key: &str) -> Result<LoggedIn, Problem> {
    refuse_cross_site(node, request)?;
    node.limits.admit(Action::Login, request, None)?;
    let user = accounts::authenticate(&*node.stores.index, api_key).await?.ok_or_else(wrong_key)?;
    start(node, request, user, Some(api_key)).await
}

/// Returns the cookie that takes the login's away.
pub async fn log_out(node: &Node, request: &HttpRequest) -> Result<Cookie<'static>, Problem> {
    refuse_cross_site(node, request)?;
    node.callers.identify(request).await?;
    end(node, request).await?;
    Ok(node.callers.cookie.holding(String::new(), Duration::ZERO))
}

/// Ends all of the caller's logins, and starts one. A user who has no password yet needs no `current` one.
pub async fn change_password(
    node: &Node,
    request: &HttpRequest,
    current: Option<&str>,
    new: &str,
) -> Result<LoggedIn, Problem> {
    let user = self::current(node, request).await?;
    let new: Password = new.parse()?;
    node.limits.admit(Action::Login, request, None)?;
    node.limits.admit(Action::PasswordTry, request, Some(&user.name.folded()))?;
    if user.has_password() && !node.hasher.check(current.unwrap_or_default(), user.password).await? {
        return Err(Problem::forbidden("the current password is wrong"));
    }
    let user = accounts::set_password(&*node.stores.index, &user.name, node.hasher.hash(new).await?).await?;
    start(node, request, user, None).await
}

/// The caller's account, as the index has it now.
pub async fn current(node: &Node, request: &HttpRequest) -> Result<User, Problem> {
    let name = node.callers.require(request, Role::User).await?.name;
    Ok(accounts::find_user(&*node.stores.index, &name).await?.ok_or(AccountError::NoUser(name))?)
}

pub async fn add_key(node: &Node, request: &HttpRequest, label: &str) -> Result<NewKey, Problem> {
    let owner = node.callers.require(request, Role::User).await?.name;
    Ok(accounts::add_key(&*node.stores.index, &owner, label).await?)
}

pub async fn revoke_key(node: &Node, request: &HttpRequest, id: &str) -> Result<(), Problem> {
    let owner = node.callers.require(request, Role::User).await?.name;
    accounts::revoke_key(&*node.stores.index, &owner, id).await?;
    node.callers.forget(request).await;
    Ok(())
}

/// The token is always a new one, and the login whose cookie it replaces ends.
async fn start(node: &Node, request: &HttpRequest, user: User, api_key: Option<&str>) -> Result<LoggedIn, Problem> {
    let lifetime = node.settings.auth.login_lifetime.0;
    let token = accounts::start_session(&*node.stores.index, &user, api_key, lifetime).await?;
    end(node, request).await?;
    Ok(LoggedIn { user, cookie: node.callers.cookie.holding(token, lifetime) })
}

async fn end(node: &Node, request: &HttpRequest) -> Result<(), Problem> {
    if let Some(token) = node.callers.cookie.token(request)
        && accounts::end_session(&*node.stores.index, &token).await?
    {
        node.callers.forget(request).await;
    }
    Ok(())
}
