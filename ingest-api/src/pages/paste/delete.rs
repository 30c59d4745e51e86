//! Deleting from a browser. The browser that made a paste keeps the delete token in a cookie, and so needs no account.

use actix_web::HttpResponse;
use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};
use actix_web::http::StatusCode;
use actix_web::web::Data;
use maud::html;
use spillway_domain::accounts::Role;
use spillway_domain::install::Install;
use spillway_domain::paste::Paste;
use spillway_domain::time;

use crate::body::Form;
use crate::http::{HttpResult, Problem};
use crate::pages::{Page, error_notice, token_field};
use crate::read::Reader;
use crate::remove::Remover;
use crate::write::Receipt;

const COOKIE: &str = "spillway_token";
const MAX_COOKIE_TTL: Duration = Duration::days(365);

/// The cookie with the delete token. Its path is the paste's, so the browser sends it nowhere else.
pub fn token_cookie(page: &Page, receipt: &Receipt, token: String) -> Cookie<'static> {
    let left = receipt.expires_at.map(|expiry| Duration::seconds(expiry.duration_since(time::now()).as_secs() + 1));
    Cookie::build(COOKIE, token)
        .path(page.url(format_args!("/{}", receipt.key)))
        .max_age(left.map_or(MAX_COOKIE_TTL, |left| left.min(MAX_COOKIE_TTL)))
        .secure(page.urls().base.starts_with("https:"))
        .http_only(true)
        .same_site(SameSite::Lax)
        .finish()
}

pub fn is_author(install: &Install, page: &Page, paste: &Paste) -> bool {
    let is_owner = page.viewer.as_ref().is_some_and(|viewer| paste.owner.as_ref() == Some(&viewer.name));
    is_owner || token_in_cookie(page).is_some_and(|token| paste.link.has_delete_token(install, &token))
}

fn token_in_cookie(page: &Page) -> Option<String> {
    page.request.cookie(COOKIE).map(|cookie| cookie.value().to_owned())
}

pub async fn confirm(reader: Data<Reader>, install: Data<Install>, page: Page) -> HttpResult {
    Ok(render(&install, &page, &reader.open(&page.request).await?.row.paste, None))
}

pub async fn delete((reader, remover): (Data<Reader>, Data<Remover>), page: Page, form: Form) -> HttpResult {
    let typed = form.text("token");
    let token = if typed.is_empty() { token_in_cookie(&page).unwrap_or_default() } else { typed };
    let row = reader.open(&page.request).await?.row;
    match remover.delete(&page.request, row.paste.link, Some(token.trim())).await {
        Err(problem) if problem.status == StatusCode::FORBIDDEN => {
            let problem = Problem::new(problem.status, "that is not this paste's delete token");
            return Ok(render(&remover.stores.install, &page, &row.paste, Some(&problem)));
        }
        outcome => outcome?,
    }
    Ok(page.render_done("Deleted", "Deleted", "Its link leads nowhere now."))
}

fn render(install: &Install, page: &Page, paste: &Paste, refusal: Option<&Problem>) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" action=(page.url(format_args!("/{}/delete", paste.link))) {
            (token_field())
            h1 { "Delete this paste?" }
            p.quiet { code { (paste.link.as_str()) } " will be gone for everyone, and cannot be brought back." }
            (error_notice(refusal))
            @if !is_author(install, page, paste) && !page.viewer_is(Role::Admin) {
                label.field { "Delete token" input name="token" required autofocus autocomplete="off"; }
                p.quiet {
                    "The token came with the upload, as " code { "X-Token" } ". The paste's owner can log in instead."
                }
            }
            div.actions {
                button.danger { "Delete" }
                a.button href=(page.url(format_args!("/{}", paste.link))) { "Keep it" }
            }
        }
    };
    page.render_form("Delete this paste?", content, refusal)
}
