//! Deleting from a browser. The one that made a paste keeps its token in a cookie, and so needs no account.

use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};
use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::html;
use spillway_domain::accounts::Role;
use spillway_domain::paste::Paste;
use spillway_domain::time;

use crate::node::Node;
use crate::pages::frame::Frame;
use crate::pages::once::token_field;
use crate::pages::parts::{Fields, Icon, complaint};
use crate::problem::Problem;
use crate::read::Reading;
use crate::remove;
use crate::write::Receipt;
use crate::write::form::Form;

const COOKIE: &str = "spillway_token";
const LONGEST_KEEP: Duration = Duration::days(365);

/// Its path is the paste's, so the browser sends it nowhere else.
pub fn keepsake(frame: &Frame<'_>, receipt: &Receipt) -> Cookie<'static> {
    let left = receipt.expires_at.map(|expiry| Duration::seconds(expiry.duration_since(time::now()).as_secs() + 1));
    Cookie::build(COOKIE, receipt.key.delete_token(&frame.node.stores.install))
        .path(frame.to(format_args!("/{}", receipt.key)))
        .max_age(left.map_or(LONGEST_KEEP, |left| left.min(LONGEST_KEEP)))
        .secure(frame.node.links.is_https())
        .http_only(true)
        .same_site(SameSite::Lax)
        .finish()
}

pub fn is_author(frame: &Frame<'_>, paste: &Paste) -> bool {
    let is_owner = frame.viewer.as_ref().is_some_and(|viewer| paste.owner.as_ref() == Some(&viewer.name));
    is_owner || kept_token(frame).is_some_and(|token| paste.link.has_delete_token(&frame.node.stores.install, &token))
}

fn kept_token(frame: &Frame<'_>) -> Option<String> {
    frame.request.cookie(COOKIE).map(|cookie| cookie.value().to_owned())
}

pub async fn confirm(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    Ok(question(&frame, &Reading::open(&node, &request).await?.row.paste, None))
}

pub async fn delete(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let typed = Fields(form).get("token");
    let token = if typed.is_empty() { kept_token(&frame).unwrap_or_default() } else { typed };
    let row = Reading::open(&node, &request).await?.row;
    match remove::delete(&node, &request, row.paste.link, Some(token.trim())).await {
        Err(problem) if problem.status == StatusCode::FORBIDDEN => {
            let problem = Problem::new(problem.status, "that is not this paste's delete token");
            return Ok(question(&frame, &row.paste, Some(&problem)));
        }
        outcome => outcome?,
    }
    let content = html! {
        section.card.message {
            (Icon::Tick)
            h1 { "Deleted" }
            p { "Its link leads nowhere now." }
            a.button href=(frame.to("/")) { "New paste" }
        }
    };
    Ok(frame.page("Deleted", content))
}

fn question(frame: &Frame<'_>, paste: &Paste, refusal: Option<&Problem>) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" action=(frame.to(format_args!("/{}/delete", paste.link))) {
            (token_field())
            h1 { "Delete this paste?" }
            p.quiet { code { (paste.link.as_str()) } " will be gone for everyone, and cannot be brought back." }
            (complaint(refusal))
            @if !is_author(frame, paste) && !frame.viewer_is(Role::Admin) {
                label.field { "Delete token" input name="token" required autofocus autocomplete="off"; }
                p.quiet {
                    "The token came with the upload, as " code { "X-Token" } ". The paste's owner can log in instead."
                }
            }
            div.actions {
                button.danger { "Delete" }
                a.button href=(frame.to(format_args!("/{}", paste.link))) { "Keep it" }
            }
        }
    };
    frame.form_page("Delete this paste?", content, refusal)
}
