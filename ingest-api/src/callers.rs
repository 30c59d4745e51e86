//! Who is asking: the user behind an API key, and the address behind a request.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::{AUTHORIZATION, HeaderValue};
use moka::sync::Cache;
use spillway_domain::accounts::{self, Role, UserName};
use spillway_domain::index::Index;

use crate::problem::Problem;

/// How long a key that was found good is believed, and how many such keys are kept.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const TRUSTED_KEYS: u64 = 10_000;

#[derive(Clone)]
pub struct Caller {
    pub name: UserName,
    pub role: Role,
}

pub struct Callers {
    index: Arc<dyn Index>,
    trusted: Cache<blake3::Hash, Caller>,
}

impl Callers {
    pub fn new(index: Arc<dyn Index>) -> Self {
        Self { index, trusted: Cache::builder().max_capacity(TRUSTED_KEYS).time_to_live(TRUSTED_FOR).build() }
    }

    /// `None` only if the request offers no credentials: wrong ones never get anonymous rights.
    pub async fn identify(&self, request: &HttpRequest) -> Result<Option<Caller>, Problem> {
        let Some(header) = request.headers().get(AUTHORIZATION) else { return Ok(None) };
        let api_key = bearer_token(header).ok_or(Problem::unauthorized("send `Authorization: Bearer API_KEY`"))?;
        let digest = blake3::hash(api_key.as_bytes());
        if let Some(caller) = self.trusted.get(&digest) {
            return Ok(Some(caller));
        }
        let user = accounts::authenticate(&*self.index, api_key).await?;
        let user = user.ok_or(Problem::unauthorized("the API key is not valid"))?;
        let caller = Caller { name: user.name, role: user.role };
        self.trusted.insert(digest, caller.clone());
        Ok(Some(caller))
    }

    /// For routes where the role does not matter.
    pub async fn name(&self, request: &HttpRequest) -> Result<Option<UserName>, Problem> {
        Ok(self.identify(request).await?.map(|caller| caller.name))
    }

    pub async fn require(&self, request: &HttpRequest, role: Role) -> Result<Caller, Problem> {
        match self.identify(request).await? {
            Some(caller) if caller.role.includes(role) => Ok(caller),
            Some(_) => Err(Problem::new(StatusCode::FORBIDDEN, format!("this needs the role `{}`", role.name()))),
            None => Err(Problem::unauthorized("this needs an API key: send `Authorization: Bearer API_KEY`")),
        }
    }
}

fn bearer_token(header: &HeaderValue) -> Option<&str> {
    let (scheme, token) = header.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The peer of the connection. Headers that name another are anyone's to forge.
pub fn address(request: &HttpRequest) -> Option<IpAddr> {
    request.peer_addr().map(|peer| peer.ip().to_canonical())
}
