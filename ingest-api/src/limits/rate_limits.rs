//! The rate limits. A user's limit covers all of their API keys and sessions together.

use std::collections::BTreeMap;
use std::iter::once;

use actix_web::HttpRequest;
use spillway_domain::{UserName, settings};

use super::limiter::{ClientId, Limiter};
use crate::http::{HttpResult, Problem};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    AnonymousUpload,
    Upload,
    Batch,
    Sql,
    Login,
    /// Counted against the user whose password is tried, not against the caller.
    PasswordTry,
    SignUp,
    SignOn,
    Report,
    Form,
}

/// Has no limiters if `limits.enabled` is off.
#[derive(Default)]
pub struct RateLimits {
    by_action: BTreeMap<Action, Limiter>,
    misses: Option<Limiter>,
}

impl RateLimits {
    pub fn new(settings: &settings::Limits) -> Self {
        if !settings.enabled {
            return Self::default();
        }
        let limiter = |name, rate| Limiter::new(name, rate, settings.max_clients.get());
        let by_action = [
            (Action::AnonymousUpload, limiter("anonymous_uploads", settings.anonymous_uploads)),
            (Action::Upload, limiter("uploads", settings.uploads)),
            (Action::Batch, limiter("batches", settings.batches)),
            (Action::Sql, limiter("queries", settings.queries)),
            (Action::Login, limiter("logins", settings.logins)),
            (Action::PasswordTry, limiter("password_tries", settings.password_tries)),
            (Action::SignUp, limiter("sign_ups", settings.sign_ups)),
            (Action::SignOn, limiter("sign_ons", settings.sign_ons)),
            (Action::Report, limiter("reports", settings.reports)),
            (Action::Form, limiter("forms", settings.forms)),
        ];
        Self { by_action: by_action.into(), misses: Some(limiter("misses", settings.misses)) }
    }

    /// Counts an action against `user`, or against the request's address if there is none.
    pub fn admit(&self, action: Action, request: &HttpRequest, user: Option<&UserName>) -> HttpResult<()> {
        let Some(limiter) = self.by_action.get(&action) else { return Ok(()) };
        limiter.take(user.cloned().map_or_else(|| ClientId::of(request), ClientId::User))
    }

    pub fn admit_user(&self, action: Action, user: &UserName) -> HttpResult<()> {
        self.by_action.get(&action).map_or(Ok(()), |limiter| limiter.take(ClientId::User(user.clone())))
    }

    /// Looks for a paste by a key that may be a guess. A miss counts against the address and the user, and a client
    /// that has run out of misses gets the same 429 for a hit.
    pub async fn limit_misses<T>(
        &self,
        request: &HttpRequest,
        user: Option<&UserName>,
        find: impl AsyncFnOnce() -> HttpResult<Option<T>>,
    ) -> HttpResult<T> {
        let misses = self.misses.as_ref();
        let clients = || once(ClientId::of(request)).chain(user.cloned().map(ClientId::User));
        let has_misses_left = || misses.map_or(Ok(()), |misses| misses.peek(clients));

        has_misses_left()?;
        let found = find().await?;
        // Checked again, since concurrent guesses have all passed the first check.
        has_misses_left()?;
        if let (None, Some(misses)) = (&found, misses) {
            clients().try_for_each(|client| misses.take(client))?;
        }
        found.ok_or_else(Problem::no_paste)
    }
}
