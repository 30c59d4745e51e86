//! Rate limits, which each node keeps for itself. A user's limit covers all of their keys and logins together.

mod limiter;
mod places;
mod queries;

use std::iter::once;

use actix_web::HttpRequest;
use spillway_domain::{UserName, settings};

pub use self::limiter::Client;
use self::limiter::Limiter;
pub use self::places::Places;
pub use self::queries::{QueryPermit, QueryShares};
use crate::problem::Problem;

#[derive(Clone, Copy)]
pub enum Action {
    Upload,
    Batch,
    Sql,
    Login,
    /// The user is the one whose password is tried, not the one who asks.
    PasswordTry,
    SignUp,
    Report,
    Form,
}

/// `None` if `limits.enabled` is off.
pub struct Limits(Option<Limiters>);

struct Limiters {
    anonymous_uploads: Limiter,
    uploads: Limiter,
    misses: Limiter,
    logins: Limiter,
    password_tries: Limiter,
    sign_ups: Limiter,
    batches: Limiter,
    queries: Limiter,
    reports: Limiter,
    forms: Limiter,
}

impl Limits {
    pub fn new(settings: &settings::Limits) -> Self {
        let limiter = |name, rate| Limiter::new(name, rate, settings.max_clients.get());
        Self(settings.enabled.then(|| Limiters {
            anonymous_uploads: limiter("anonymous_uploads", settings.anonymous_uploads),
            uploads: limiter("uploads", settings.uploads),
            misses: limiter("misses", settings.misses),
            logins: limiter("logins", settings.logins),
            password_tries: limiter("password_tries", settings.password_tries),
            sign_ups: limiter("sign_ups", settings.sign_ups),
            batches: limiter("batches", settings.batches),
            queries: limiter("queries", settings.queries),
            reports: limiter("reports", settings.reports),
            forms: limiter("forms", settings.forms),
        }))
    }

    /// Counts an action against `user`, or against the request's address if there is none.
    pub fn admit(&self, action: Action, request: &HttpRequest, user: Option<&UserName>) -> Result<(), Problem> {
        let Some(limiters) = &self.0 else { return Ok(()) };
        let limiter = match action {
            Action::Upload if user.is_none() => &limiters.anonymous_uploads,
            Action::Upload => &limiters.uploads,
            Action::Batch => &limiters.batches,
            Action::Sql => &limiters.queries,
            Action::Login => &limiters.logins,
            Action::PasswordTry => &limiters.password_tries,
            Action::SignUp => &limiters.sign_ups,
            Action::Report => &limiters.reports,
            Action::Form => &limiters.forms,
        };
        limiter.take(user.cloned().map_or_else(|| Client::of(request), Client::User))
    }

    /// Looks for a paste by a key that may be a guess. A miss counts against the address and the user, and whoever has
    /// run out of misses gets the same 429 for a hit.
    pub async fn guess<T>(
        &self,
        request: &HttpRequest,
        user: Option<&UserName>,
        look: impl AsyncFnOnce() -> Result<Option<T>, Problem>,
    ) -> Result<T, Problem> {
        let misses = self.0.as_ref().map(|limiters| &limiters.misses);
        let clients = || once(Client::of(request)).chain(user.cloned().map(Client::User));
        let has_misses_left = || misses.map_or(Ok(()), |misses| misses.peek(clients));

        has_misses_left()?;
        let found = look().await?;
        // Guesses that were sent all at once have all passed the first check.
        has_misses_left()?;
        if let (None, Some(misses)) = (&found, misses) {
            clients().try_for_each(|client| misses.take(client))?;
        }
        found.ok_or_else(Problem::no_paste)
    }
}
