//! Who is asking: the user behind an API key or a login's cookie, and the address behind a request.

mod address;
mod cookie;
mod logins;
mod origin;
mod proxy;

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::header::{AUTHORIZATION, HeaderValue};
use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use spillway_domain::accounts::{self, Role, TableAccess, User};
use spillway_domain::stores::index::Index;
use spillway_domain::{Stores, UserName};

pub use self::address::address;
use self::cookie::LoginCookie;
use self::logins::Logins;
pub use self::origin::refuse_cross_site;
pub use self::proxy::{ProxyWatch, UntrustedProxy};
use crate::links::Links;
use crate::problem::Problem;

/// How long a key or a login that was found good is believed, and how many of them are kept.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MAX_TRUSTED: u64 = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    /// Unlike the name, it is never given to another.
    pub id: Arc<str>,
    pub name: UserName,
    pub role: Role,
    pub tables: TableAccess,
}

impl From<User> for Caller {
    fn from(user: User) -> Self {
        Self { id: user.id.into(), name: user.name, role: user.role, tables: user.tables }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Proof {
    ApiKey(blake3::Hash),
    Login(blake3::Hash),
}

pub struct Callers {
    pub cookie: LoginCookie,
    index: Arc<dyn Index>,
    logins: Logins,
    origin: String,
    trusted: Cache<Proof, Caller>,
}

impl Callers {
    pub fn new(stores: &Stores, links: &Links) -> Self {
        Self {
            cookie: LoginCookie::new(links),
            index: stores.index.clone(),
            logins: Logins::new(stores),
            origin: links.origin.clone(),
            trusted: Cache::builder().max_capacity(MAX_TRUSTED).time_to_live(TRUSTED_FOR).build(),
        }
    }

    /// A wrong API key never gets anonymous rights. A login that has ended is as good as none, since a browser goes on
    /// sending its cookie.
    pub async fn identify(&self, request: &HttpRequest) -> Result<Option<Caller>, Problem> {
        // Boxed, so that an anonymous read does not carry the state of a look-up.
        if let Some(header) = request.headers().get(AUTHORIZATION) {
            let api_key = bearer_token(header).ok_or(Problem::unauthorized("send `Authorization: Bearer API_KEY`"))?;
            return Box::pin(self.by_key(api_key)).await.map(Some);
        }
        let Some(token) = self.cookie.token(request) else { return Ok(None) };
        if !request.method().is_safe() {
            origin::require_same_site(&self.origin, request)?;
        }
        Box::pin(self.by_login(&token)).await
    }

    /// For routes where the role does not matter.
    pub async fn name(&self, request: &HttpRequest) -> Result<Option<UserName>, Problem> {
        Ok(self.identify(request).await?.map(|caller| caller.name))
    }

    pub async fn require(&self, request: &HttpRequest, role: Role) -> Result<Caller, Problem> {
        match self.identify(request).await? {
            Some(caller) if caller.role.includes(role) => Ok(caller),
            Some(_) => Err(Problem::forbidden(format!("this needs the role `{}`", role.name()))),
            None => Err(Problem::unauthorized("this needs a login or an API key: `Authorization: Bearer API_KEY`")),
        }
    }

    pub async fn by_key(&self, api_key: &str) -> Result<Caller, Problem> {
        let proof = Proof::ApiKey(blake3::hash(api_key.as_bytes()));
        if let Some(caller) = self.trusted.get(&proof) {
            return Ok(caller);
        }
        let caller = Caller::from(accounts::authenticate(&*self.index, api_key).await?.ok_or_else(wrong_key)?);
        self.trusted.insert(proof, caller.clone());
        Ok(caller)
    }

    /// After a change to the caller's account, so that the node that made it is the first to honour it.
    pub async fn forget(&self, request: &HttpRequest) {
        if let Some(token) = self.cookie.token(request) {
            self.logins.forget(&token).await;
        }
        self.trusted.invalidate_all();
    }

    async fn by_login(&self, token: &str) -> Result<Option<Caller>, Problem> {
        let proof = Proof::Login(blake3::hash(token.as_bytes()));
        if let Some(caller) = self.trusted.get(&proof) {
            return Ok(Some(caller));
        }
        Ok(self.logins.find(token).await?.inspect(|caller| self.trusted.insert(proof, caller.clone())))
    }
}

pub fn wrong_key() -> Problem {
    Problem::unauthorized("the API key is not valid")
}

fn bearer_token(header: &HeaderValue) -> Option<&str> {
    let (scheme, token) = header.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
