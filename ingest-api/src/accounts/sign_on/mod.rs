//! Single sign-on by OpenID Connect: the authorization code flow, with PKCE.

mod attempts;
mod claims;
mod provider;
mod transport;

use std::io;
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::cookie::Cookie;
use serde::Deserialize;
use spillway_domain::Stores;
use spillway_domain::accounts::{Identity, User};
use spillway_domain::settings::Oidc;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::Url;

use self::attempts::{ATTEMPT_TTL, Attempt, Attempts};
use self::provider::Provider;
use crate::http::{HttpResult, Links, Problem, quote};

pub const START_ROUTE: &str = "/login/oidc";
pub const CALLBACK_ROUTE: &str = "/login/oidc/callback";
/// Logins that wait for the provider on one node. One more gets 503.
const MAX_WAITING: usize = 64;

pub struct SignOn {
    provider: Provider,
    attempts: Attempts,
    stores: Stores,
    links: Arc<Links>,
    slots: Semaphore,
}

/// The query with which the provider sends a browser back.
#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    state: String,
    code: Option<String>,
    error: Option<String>,
    iss: Option<String>,
}

/// The provider's answer to a login that this browser began.
pub struct Callback {
    attempt: Attempt,
    answer: Answer,
    /// Removes the attempt's cookie. The reply must set it.
    pub removal: Cookie<'static>,
}

impl Callback {
    pub fn destination(&self) -> &str {
        &self.attempt.destination
    }
}

impl SignOn {
    /// `None` if single sign-on is off.
    pub fn new(settings: &Oidc, stores: &Stores, links: Arc<Links>) -> io::Result<Option<Self>> {
        let invalid = |cause: spillway_domain::Cause| io::Error::new(io::ErrorKind::InvalidInput, cause.to_string());
        Ok(Provider::new(settings).map_err(invalid)?.map(|provider| {
            let (attempts, slots) = (Attempts::new(&stores.install, &links), Semaphore::new(MAX_WAITING));
            Self { provider, attempts, stores: stores.clone(), links, slots }
        }))
    }

    pub fn settings(&self) -> &Oidc {
        &self.provider.settings
    }

    /// Where to send the browser, and the cookie that it must bring back.
    pub(super) async fn begin(&self, request: &HttpRequest, destination: &str) -> HttpResult<(Url, Cookie<'static>)> {
        let (_slot, attempt) = (self.slot()?, Attempt::new(destination));
        let url = self.provider.authorization_url(&attempt, &self.redirect_uri(request)).await.inspect_err(log)?;
        Ok((url, self.attempts.keep(request, &attempt)))
    }

    pub fn callback(&self, request: &HttpRequest) -> HttpResult<Callback> {
        let answer = actix_web::web::Query::<Answer>::from_query(request.query_string());
        let answer = answer.map_err(|_| Problem::invalid("the provider's answer repeats a parameter"))?.into_inner();
        let (attempt, removal) = self.attempts.take(request, &answer.state).ok_or_else(|| {
            let minutes = ATTEMPT_TTL.as_secs() / 60;
            Problem::invalid(format!("this browser began no such login in the last {minutes} minutes: log in again"))
        })?;
        Ok(Callback { attempt, answer, removal })
    }

    /// The account of the person whom the provider vouches for, with the role that it gives them now.
    pub(super) async fn finish(&self, request: &HttpRequest, callback: &Callback) -> HttpResult<User> {
        let Callback { attempt, answer, .. } = callback;
        let (issuer, settings, index) = (self.provider.issuer.as_str(), self.settings(), &*self.stores.index);
        if answer.iss.as_ref().is_some_and(|named| named != issuer) {
            return Err(Problem::forbidden("the answer is from another issuer"));
        }
        if let Some(error) = &answer.error {
            return Err(Problem::forbidden(format!("the provider did not log you in: it says {}", quote(error))));
        }
        let code = answer.code.as_deref().ok_or(Problem::invalid("the provider's answer has no code"))?;
        let claims = {
            let _slot = self.slot()?;
            self.provider.redeem(code, attempt, &self.redirect_uri(request)).await.inspect_err(log)?
        };

        let identity = Identity::new(&self.stores.install, issuer, &claims.subject);
        let role_claim = settings.role_claim.as_deref().unwrap_or_default();
        let Some(role) = settings.role_for(&claims.values(role_claim)) else {
            identity.withdraw(index).await?;
            let lack = if claims.has(role_claim) { "no role in the claim" } else { "no claim" };
            let cause = format!("you have no access to this server: the provider gives you {lack} `{role_claim}`");
            return Err(Problem::forbidden(cause));
        };
        Ok(identity.log_in(index, claims.name(), role, settings.key_lifetime).await?)
    }

    fn redirect_uri(&self, request: &HttpRequest) -> String {
        self.links.of(request).base + CALLBACK_ROUTE
    }

    fn slot(&self) -> HttpResult<SemaphorePermit<'_>> {
        self.slots.try_acquire().map_err(|_| Problem::unavailable("too many logins wait for the provider: try again"))
    }
}

/// The person sees only the cause, and most of these faults are the operator's to fix.
fn log(problem: &Problem) {
    let details = problem.details.as_ref().map(ToString::to_string);
    tracing::warn!(cause = %problem.cause, details, "a login by single sign-on failed");
}
