//! Idempotency for forms: each acts exactly once under a double click or a reload, on whichever node the repeat lands.
//!
//! Each form carries a random token. The first request with that token and those fields claims them in the index, acts,
//! and leaves its reply there for the repeats.

mod stored_reply;

use std::sync::Arc;
use std::time::Duration;

use actix_web::web::Data;
use actix_web::{Handler, HttpRequest, HttpResponse};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use spillway_domain::install::Install;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::documents::{Documents, Revision};
use spillway_domain::stores::index::{Collection, Index};
use spillway_domain::to_json;
use tokio::time::Instant;

use self::stored_reply::StoredReply;
use super::Page;
use crate::auth::Callers;
use crate::body::{BodyLimit, Form, RequestBody};
use crate::http::{HttpResult, Problem};
use crate::limits::{Action, RateLimits};

const CLAIMS: Documents<Claim> = Documents::new(Collection::Claims, "form/");
const REPLY_TTL: Duration = Duration::from_secs(24 * 60 * 60);
const FIELD: &str = "once";
/// If the first request's node dies, the form can be sent again after this.
const CLAIM_TTL: Duration = Duration::from_secs(45);
const WAIT_FOR_FIRST: Duration = Duration::from_secs(15);

/// The idempotency token, for every form that is served through [`IdempotentForm`].
pub fn token_field() -> Markup {
    html! { input type="hidden" name=(FIELD) value=(format!("{:032x}", rand::random::<u128>())); }
}

pub struct FormClaims {
    pub index: Arc<dyn Index>,
    pub install: Install,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
}

#[derive(Clone, Copy)]
pub struct IdempotentForm {
    limit: fn(&HttpRequest) -> BodyLimit,
    /// Whether a repeat must come with the same session, so that a reply is not shown again after a logout.
    same_session: bool,
    reply_ttl: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Claim {
    /// The request that has this random number is handling the form.
    Acting(u64),
    Answered(String),
}

impl IdempotentForm {
    pub const DEFAULT: Self = Self { limit: |_| BodyLimit::FORM, same_session: true, reply_ttl: REPLY_TTL };
    /// For a form that replaces the session cookie; its fields hold a secret of their own. The reply is kept only
    /// briefly: it is a redirect, so no reload repeats it, and its cookie's session may end later.
    pub const NEW_SESSION: Self = Self { same_session: false, reply_ttl: Duration::from_secs(20), ..Self::DEFAULT };

    pub const fn up_to(limit: fn(&HttpRequest) -> BodyLimit) -> Self {
        Self { limit, ..Self::DEFAULT }
    }

    /// `U` is the use case that the form's handler extracts.
    pub fn serve<U: 'static>(
        self,
        act: impl Handler<(U, Page, Form), Output = HttpResult>,
    ) -> impl Handler<(Data<FormClaims>, U, RequestBody), Output = HttpResult> {
        move |claims: Data<FormClaims>, use_case: U, body: RequestBody| {
            let act = act.clone();
            let act = async move |request, form| act.call((use_case, Page::open(&request).await?, form)).await;
            // A task of its own, since a browser hangs up on its first request when it sends the second.
            let task = actix_web::rt::spawn(self.answer(claims, body, act));
            async { task.await.map_err(|panic| Problem::outage("the form could not be handled", panic))? }
        }
    }

    async fn answer(
        self,
        claims: Data<FormClaims>,
        body: RequestBody,
        act: impl AsyncFnOnce(HttpRequest, Form) -> HttpResult,
    ) -> HttpResult {
        let request = body.request.clone();
        claims.callers.refuse_cross_site(&request)?;
        let mut form = Form::receive(body, (self.limit)(&request)).await?;
        let Some(token) = form.take(FIELD)? else { return act(request, form).await };
        claims.limits.admit(Action::Form, &request, None)?;

        let secret = self.secret(&claims, &request, &token, &form);
        let (index, claim) = (&*claims.index, CLAIMS.named(blake3::hash(&secret)));
        let ours = Revision::of(Claim::Acting(rand::random()));
        let (deadline, mut backoff) = (Instant::now() + WAIT_FOR_FIRST, Backoff::for_races());
        while !claim.swap(index, None, &ours.value, Some(CLAIM_TTL)).await? {
            if let Some(Claim::Answered(sealed)) = claim.get(index).await? {
                return StoredReply::unseal(&sealed, &secret).map(HttpResponse::from);
            }
            if Instant::now() > deadline {
                let cause = "this form has been sent, and is still being handled: reload in a moment";
                return Err(Problem::unavailable(cause));
            }
            backoff.wait().await;
        }

        let (outcome, settled) = match act(request, form).await {
            Ok(response) if response.status().is_success() || response.status().is_redirection() => {
                let reply = StoredReply::of(response).await?;
                let answered = Claim::Answered(reply.seal(&secret));
                (Ok(reply.into()), claim.swap(index, Some(&ours), &answered, Some(self.reply_ttl)).await)
            }
            // A refused form may be sent again.
            refusal => (refusal, claim.delete(index, &ours).await),
        };
        if let Err(error) = settled {
            tracing::warn!("a form's reply is not kept for a repeat: {error}");
        }
        outcome
    }

    /// The secret that names the claim and encrypts the reply. Only the browser that sent the form can derive it.
    fn secret(self, claims: &FormClaims, request: &HttpRequest, token: &[u8], form: &Form) -> [u8; 32] {
        let session = claims.callers.cookie.token(request).filter(|_| self.same_session);
        let mut hasher = blake3::Hasher::new_keyed(&claims.install.derive_key("spillway form v1"));
        hasher.update(to_json(&(token, session, request.uri().to_string())).as_bytes());
        for part in &form.parts {
            hasher.update(to_json(&(&part.name, &part.file_name, part.content.len())).as_bytes());
            hasher.update(&part.content);
        }
        hasher.finalize().into()
    }
}
