//! The browser that made a paste keeps its token in a cookie, and so needs no account to edit or delete it.

use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};
use maud::{Markup, html};
use spillway_domain::install::Install;
use spillway_domain::paste::{Paste, TokenRights};
use spillway_domain::time::{self, Period};

use crate::body::Form;
use crate::pages::Page;
use crate::write::Receipt;

/// For this long, the author is shown the link to pass on.
const FRESH_FOR: Period = Period::seconds(60);
const COOKIE: &str = "spillway_token";
const MAX_COOKIE_TTL: Duration = Duration::days(365);

/// The cookie's path is the paste's, so the browser sends it nowhere else.
pub fn cookie(page: &Page, receipt: &Receipt, token: String) -> Cookie<'static> {
    let left = receipt.expires_at.map(|expiry| Duration::seconds(expiry.duration_since(time::now()).as_secs() + 1));
    Cookie::build(COOKIE, token)
        .path(page.url(format_args!("/{}", receipt.key)))
        .max_age(left.map_or(MAX_COOKIE_TTL, |left| left.min(MAX_COOKIE_TTL)))
        .secure(page.urls().base.starts_with("https:"))
        .http_only(true)
        .same_site(SameSite::Lax)
        .finish()
}

/// What the viewer may do as the paste's owner, or by the cookie. `None` for anyone but its author.
pub fn rights(install: &Install, page: &Page, paste: &Paste) -> Option<TokenRights> {
    let is_owner = page.viewer.as_ref().is_some_and(|viewer| paste.owner.as_ref() == Some(&viewer.name));
    is_owner.then_some(TokenRights::EditAndDelete).or_else(|| paste.link.rights_of(install, &in_cookie(page)?))
}

pub fn may_edit(install: &Install, page: &Page, paste: &Paste) -> bool {
    rights(install, page, paste) == Some(TokenRights::EditAndDelete) && !paste.burn && !paste.is_encrypted
}

/// Whether the viewer has only just made the paste.
pub fn is_fresh(install: &Install, page: &Page, paste: &Paste) -> bool {
    paste.created_at > FRESH_FOR.before(time::now()) && rights(install, page, paste).is_some()
}

/// Asks for the token. A PrivateBin client's link to delete a paste brings it along.
pub fn field(page: &Page, typed: &str) -> Markup {
    let given = page.query("token").unwrap_or_else(|| typed.to_owned());
    html! { label.field { "Token" input name="token" value=(given) required autocomplete="off"; } }
}

/// The token that was typed into a form, or else the cookie's.
pub fn sent(page: &Page, form: &Form) -> String {
    Some(form.text("token").trim().to_owned())
        .filter(|typed| !typed.is_empty())
        .or_else(|| in_cookie(page))
        .unwrap_or_default()
}

fn in_cookie(page: &Page) -> Option<String> {
    page.request.cookie(COOKIE).map(|cookie| cookie.value().to_owned())
}
