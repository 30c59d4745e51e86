//! Makes a form act once, under a double click or a reload, on whichever node the repeat arrives.
//!
//! Each form carries a random token. The first request with that token and those fields claims them in the index, acts,
//! and leaves its reply there for the repeats.

mod sealed;

use std::time::Duration;

use actix_web::web::{Data, Payload};
use actix_web::{Handler, HttpRequest, HttpResponse};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::stores::documents::{Documents, Revision};
use spillway_domain::stores::index::Collection;
use spillway_domain::to_json;
use tokio::time::Instant;

use self::sealed::Reply;
use super::parts::FIELDS_LIMIT;
use crate::body::Limit;
use crate::callers::refuse_cross_site;
use crate::limits::Action;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::form::Form;

const CLAIMS: Documents<Claim> = Documents::new(Collection::Claims, "form/");
const FIELD: &str = "once";
/// If the first request's node dies, the form can be sent again after this.
const CLAIMED_FOR: Duration = Duration::from_secs(45);
const WAIT_FOR_FIRST: Duration = Duration::from_secs(15);

/// For every form that is served through [`Once`].
pub fn token_field() -> Markup {
    html! { input type="hidden" name=(FIELD) value=(format!("{:032x}", rand::random::<u128>())); }
}

#[derive(Clone, Copy)]
pub struct Once {
    limit: Limit,
    /// Whether a repeat must come with the same login, so that a reply is not shown again after a logout.
    same_login: bool,
    kept_for: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Claim {
    /// By the request that has this random number.
    Acting(u64),
    Answered(String),
}

impl Once {
    pub const FORM: Self = Self { limit: FIELDS_LIMIT, same_login: true, kept_for: Duration::from_secs(24 * 60 * 60) };
    /// For a form that replaces the login's cookie. Its fields hold a secret of their own. Its reply is a redirect, so
    /// no reload repeats it, and later the cookie may be that of a login which has ended.
    pub const LOGIN: Self = Self { same_login: false, kept_for: Duration::from_secs(20), ..Self::FORM };

    pub const fn up_to(limit: Limit) -> Self {
        Self { limit, ..Self::FORM }
    }

    pub fn serve<Act>(
        self,
        act: Act,
    ) -> impl Handler<(Data<Node>, HttpRequest, Payload), Output = Result<HttpResponse, Problem>>
    where
        Act: Handler<(Data<Node>, HttpRequest, Form), Output = Result<HttpResponse, Problem>>,
    {
        move |node: Data<Node>, request: HttpRequest, payload: Payload| {
            // A task of its own, since a browser hangs up on its first request when it sends the second.
            let task = actix_web::rt::spawn(self.answer(node, request, payload, act.clone()));
            async { task.await.map_err(|panic| Problem::outage("the form could not be handled", panic))? }
        }
    }

    async fn answer(
        self,
        node: Data<Node>,
        request: HttpRequest,
        payload: Payload,
        act: impl Handler<(Data<Node>, HttpRequest, Form), Output = Result<HttpResponse, Problem>>,
    ) -> Result<HttpResponse, Problem> {
        refuse_cross_site(&node, &request)?;
        let mut form = Form::receive(&node, &request, payload, self.limit).await?;
        let Some(token) = form.take(FIELD)? else { return act.call((node, request, form)).await };
        node.limits.admit(Action::Form, &request, None)?;

        let secret = self.secret(&node, &request, &token, &form);
        let (index, claim) = (&*node.stores.index, CLAIMS.named(blake3::hash(&secret)));
        let ours = Revision::of(Claim::Acting(rand::random()));
        let (deadline, mut backoff) = (Instant::now() + WAIT_FOR_FIRST, Backoff::for_races());
        while !claim.swap(index, None, &ours.value, Some(CLAIMED_FOR)).await? {
            if let Some(Claim::Answered(sealed)) = claim.get(index).await? {
                return Reply::unseal(&sealed, &secret).map(HttpResponse::from);
            }
            if Instant::now() > deadline {
                return Err(Problem::unavailable(
                    "this form has been sent, and is still being handled: reload in a moment",
                ));
            }
            backoff.wait().await;
        }

        let (outcome, settled) = match act.call((node.clone(), request, form)).await {
            Ok(response) if response.status().is_success() || response.status().is_redirection() => {
                let reply = Reply::of(response).await?;
                let answered = Claim::Answered(reply.seal(&secret));
                (Ok(reply.into()), claim.swap(index, Some(&ours), &answered, Some(self.kept_for)).await)
            }
            // It may be sent again.
            refusal => (refusal, claim.delete(index, &ours).await),
        };
        if let Err(error) = settled {
            tracing::warn!("a form's reply is not kept for a repeat: {error}");
        }
        outcome
    }

    /// Only the browser that sent the form has what it follows from.
    fn secret(self, node: &Node, request: &HttpRequest, token: &[u8], form: &Form) -> [u8; 32] {
        let login = node.callers.cookie.token(request).filter(|_| self.same_login);
        let mut hasher = blake3::Hasher::new_keyed(&node.stores.install.derive_key("spillway form v1"));
        hasher.update(to_json(&(token, login, request.uri().to_string())).as_bytes());
        for part in &form.parts {
            hasher.update(to_json(&(&part.name, &part.file_name, part.content.len())).as_bytes());
            hasher.update(&part.content);
        }
        hasher.finalize().into()
    }
}
