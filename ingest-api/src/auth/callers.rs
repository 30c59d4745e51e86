//! Identifies a request's caller by API key or by session, and checks their role.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::header::{AUTHORIZATION, HeaderValue};
use moka::sync::Cache;
use spillway_domain::accounts::{self, Role};
use spillway_domain::stores::index::Index;
use spillway_domain::{Stores, UserName};

use super::session_lookup::Sessions;
use super::{Caller, HostCookie, csrf};
use crate::http::{HttpResult, Links, Problem};

/// How long a valid API key or session stays in the process cache, and how many of them it holds.
const CACHE_TTL: Duration = Duration::from_secs(1);
const MAX_CACHED: u64 = 10_000;
const SESSION_COOKIE: &str = "spillway_login";

#[derive(PartialEq, Eq, Hash)]
enum Credential {
    ApiKey(blake3::Hash),
    Session(blake3::Hash),
}

pub struct Callers {
    pub cookie: HostCookie,
    /// `auth.require_login`.
    requires_login: bool,
    index: Arc<dyn Index>,
    sessions: Sessions,
    origin: String,
    cache: Cache<Credential, Caller>,
}

impl Callers {
    pub fn new(stores: &Stores, links: &Links, requires_login: bool) -> Self {
        Self {
            cookie: HostCookie::new(links, SESSION_COOKIE),
            requires_login,
            index: stores.index.clone(),
            sessions: Sessions::new(stores),
            origin: links.origin.clone(),
            cache: Cache::builder().max_capacity(MAX_CACHED).time_to_live(CACHE_TTL).build(),
        }
    }

    /// Everything that shows, lists or changes a paste asks this, so here `auth.require_login` refuses the anonymous.
    pub async fn identify(&self, request: &HttpRequest) -> HttpResult<Option<Caller>> {
        match self.identify_for_login(request).await? {
            None if self.requires_login => Err(no_login()),
            caller => Ok(caller),
        }
    }

    /// Only for logging in and out, which the anonymous may always do.
    ///
    /// A wrong API key is refused, and never treated as anonymous. An ended session is treated as anonymous, since a
    /// browser goes on sending its cookie.
    pub async fn identify_for_login(&self, request: &HttpRequest) -> HttpResult<Option<Caller>> {
        // Boxed, so that an anonymous read does not carry the state of a look-up.
        if let Some(header) = request.headers().get(AUTHORIZATION) {
            let api_key = bearer_token(header).ok_or(Problem::unauthorized("send `Authorization: Bearer API_KEY`"))?;
            return Box::pin(self.by_key(api_key)).await.map(Some);
        }
        let Some(token) = self.cookie.token(request) else { return Ok(None) };
        if !request.method().is_safe() {
            csrf::require_same_site(&self.origin, request)?;
        }
        Box::pin(self.by_session(&token)).await
    }

    /// The caller's name, for routes where the role does not matter.
    pub async fn name(&self, request: &HttpRequest) -> HttpResult<Option<UserName>> {
        Ok(self.identify(request).await?.map(|caller| caller.name))
    }

    pub async fn require(&self, request: &HttpRequest, role: Role) -> HttpResult<Caller> {
        require_role(self.identify(request).await?, role)
    }

    /// The CSRF check for a write that needs no cookie, such as a login. A non-browser, which names no origin, passes.
    pub fn refuse_cross_site(&self, request: &HttpRequest) -> HttpResult<()> {
        csrf::refuse_cross_site(&self.origin, request)
    }

    pub async fn by_key(&self, api_key: &str) -> HttpResult<Caller> {
        let credential = Credential::ApiKey(blake3::hash(api_key.as_bytes()));
        if let Some(caller) = self.cache.get(&credential) {
            return Ok(caller);
        }
        let caller = Caller::from(accounts::authenticate(&*self.index, api_key).await?.ok_or_else(wrong_key)?);
        self.cache.insert(credential, caller.clone());
        Ok(caller)
    }

    /// Evicts the caller from the cache after a change to their account, so that this node honours the change at once.
    pub async fn forget(&self, request: &HttpRequest) {
        if let Some(token) = self.cookie.token(request) {
            self.sessions.forget(&token).await;
        }
        self.cache.invalidate_all();
    }

    async fn by_session(&self, token: &str) -> HttpResult<Option<Caller>> {
        let credential = Credential::Session(blake3::hash(token.as_bytes()));
        if let Some(caller) = self.cache.get(&credential) {
            return Ok(Some(caller));
        }
        Ok(self.sessions.find(token).await?.inspect(|caller| self.cache.insert(credential, caller.clone())))
    }
}

pub fn require_role(caller: Option<Caller>, role: Role) -> HttpResult<Caller> {
    match caller {
        Some(caller) if caller.role.includes(role) => Ok(caller),
        Some(_) => Err(Problem::forbidden(format!("this needs the role `{}`", role.name()))),
        None => Err(no_login()),
    }
}

fn no_login() -> Problem {
    Problem::unauthorized("this needs a login or an API key: `Authorization: Bearer API_KEY`")
}

pub fn wrong_key() -> Problem {
    Problem::unauthorized("the API key is not valid")
}

fn bearer_token(header: &HeaderValue) -> Option<&str> {
    let (scheme, token) = header.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
