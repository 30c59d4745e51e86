//! Actions on one's own account, for JSON routes and pages alike. Each method checks permissions and rate limits.

mod password_hasher;
mod sign_on;

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::cookie::Cookie;
use actix_web::http::StatusCode;
use spillway_domain::accounts::{self, AccountError, NewKey, Password, Role, SessionStart, User};
use spillway_domain::stores::index::Index;
use spillway_domain::{UserName, settings};
use url::Url;

pub use self::password_hasher::PasswordHasher;
pub use self::sign_on::{CALLBACK_ROUTE, Callback, START_ROUTE, SignOn};
use crate::auth::{Callers, wrong_key};
use crate::http::{HttpResult, Problem};
use crate::limits::{Action, RateLimits};

pub struct LoggedIn {
    pub user: User,
    /// The session cookie, which the reply must set.
    pub cookie: Cookie<'static>,
}

pub struct Accounts {
    pub index: Arc<dyn Index>,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub hasher: PasswordHasher,
    pub sign_on: Option<SignOn>,
    pub settings: settings::Auth,
}

impl Accounts {
    pub async fn sign_up(&self, request: &HttpRequest, name: &str, password: &str) -> HttpResult<LoggedIn> {
        self.callers.refuse_cross_site(request)?;
        if !self.settings.sign_up {
            return Err(Problem::forbidden("this server takes no sign-ups: ask its operator for an account"));
        }
        let (name, password): (UserName, Password) = (name.parse()?, password.parse()?);
        self.limits.admit(Action::SignUp, request, None)?;
        let user = accounts::sign_up(&*self.index, name, self.hasher.hash(password).await?).await?;
        self.start_session(request, user, SessionStart::default()).await
    }

    /// An unknown name, a wrong password and a disabled user get the same answer, after the same work.
    pub async fn log_in(&self, request: &HttpRequest, name: &str, password: &str) -> HttpResult<LoggedIn> {
        let wrong = || Problem::unauthorized("the name or the password is wrong");
        self.callers.refuse_cross_site(request)?;
        self.limits.admit(Action::Login, request, None)?;
        let name: UserName = name.parse().map_err(|_| wrong())?;
        self.limits.admit(Action::PasswordTry, request, Some(&name.folded()))?;
        let user = accounts::find_user(&*self.index, &name).await?.filter(|user| !user.disabled);
        let matches = self.hasher.check(password, user.as_ref().and_then(|user| user.password.clone())).await?;
        self.start_session(request, user.filter(|_| matches).ok_or_else(wrong)?, SessionStart::default()).await
    }

    /// For users who have no password. The session ends when the key is revoked.
    pub async fn log_in_with_key(&self, request: &HttpRequest, api_key: &str) -> HttpResult<LoggedIn> {
        self.callers.refuse_cross_site(request)?;
        self.limits.admit(Action::Login, request, None)?;
        let user = accounts::authenticate(&*self.index, api_key).await?.ok_or_else(wrong_key)?;
        user.refuse_sign_on()?;
        self.start_session(request, user, SessionStart::by_key(Some(api_key))).await
    }

    pub fn require_sign_on(&self) -> HttpResult<&SignOn> {
        self.sign_on.as_ref().ok_or(Problem::new(StatusCode::NOT_FOUND, "this server has no single sign-on"))
    }

    /// The provider's page to send the browser to, and a cookie that the reply must set.
    pub async fn begin_sign_on(&self, request: &HttpRequest, destination: &str) -> HttpResult<(Url, Cookie<'static>)> {
        self.limits.admit(Action::SignOn, request, None)?;
        self.require_sign_on()?.begin(request, destination).await
    }

    pub async fn finish_sign_on(&self, request: &HttpRequest, callback: &Callback) -> HttpResult<LoggedIn> {
        self.limits.admit(Action::SignOn, request, None)?;
        let user = self.require_sign_on()?.finish(request, callback).await?;
        self.start_session(request, user, SessionStart::default()).await
    }

    /// Returns a `Set-Cookie` value that removes the session cookie.
    pub async fn log_out(&self, request: &HttpRequest) -> HttpResult<Cookie<'static>> {
        self.callers.refuse_cross_site(request)?;
        self.callers.identify_for_login(request).await?;
        self.end_session(request).await?;
        Ok(self.callers.cookie.removal())
    }

    /// Ends all of the caller's sessions, and starts one. A user who has no password yet gives no `old` one.
    pub async fn change_password(&self, request: &HttpRequest, old: Option<&str>, new: &str) -> HttpResult<LoggedIn> {
        let user = self.current(request).await?;
        user.refuse_sign_on()?;
        let new: Password = new.parse()?;
        self.limits.admit(Action::Login, request, None)?;
        self.limits.admit(Action::PasswordTry, request, Some(&user.name.folded()))?;
        if user.has_password() && !self.hasher.check(old.unwrap_or_default(), user.password).await? {
            return Err(Problem::forbidden("the current password is wrong"));
        }
        let user = accounts::set_password(&*self.index, &user.name, self.hasher.hash(new).await?).await?;
        self.start_session(request, user, SessionStart::by_new_password()).await
    }

    /// The caller's account, as the index has it now.
    pub async fn current(&self, request: &HttpRequest) -> HttpResult<User> {
        let name = self.callers.require(request, Role::User).await?.name;
        Ok(accounts::find_user(&*self.index, &name).await?.ok_or(AccountError::NoUser(name))?)
    }

    /// What started the session whose cookie the request has.
    pub async fn session_start(&self, request: &HttpRequest) -> HttpResult<SessionStart> {
        let Some(token) = self.callers.cookie.token(request) else { return Ok(SessionStart::default()) };
        Ok(accounts::session_start(&*self.index, &token).await?.unwrap_or_default())
    }

    pub async fn add_key(&self, request: &HttpRequest, label: &str) -> HttpResult<NewKey> {
        let owner = self.callers.require(request, Role::User).await?.name;
        Ok(accounts::add_key(&*self.index, &owner, label).await?)
    }

    pub async fn revoke_key(&self, request: &HttpRequest, id: &str) -> HttpResult<()> {
        let owner = self.callers.require(request, Role::User).await?.name;
        accounts::revoke_key(&*self.index, &owner, id).await?;
        self.callers.forget(request).await;
        Ok(())
    }

    /// The token is always a new one, and the session whose cookie it replaces ends.
    async fn start_session(&self, request: &HttpRequest, user: User, start: SessionStart) -> HttpResult<LoggedIn> {
        let sign_on = self.sign_on.as_ref().filter(|_| user.has_sign_on());
        let ttl = sign_on.map_or(self.settings.login_lifetime, |sign_on| sign_on.settings().login_lifetime).0;
        let token = accounts::start_session_as(&*self.index, &user, start, ttl).await?;
        self.end_session(request).await?;
        Ok(LoggedIn { user, cookie: self.callers.cookie.build(token, ttl) })
    }

    async fn end_session(&self, request: &HttpRequest) -> HttpResult<()> {
        if let Some(token) = self.callers.cookie.token(request)
            && accounts::end_session(&*self.index, &token).await?
        {
            self.callers.forget(request).await;
        }
        Ok(())
    }
}
