//! The cookie in which a browser keeps its login's token.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::http::header::COOKIE;

use crate::links::Links;

pub const COOKIE_NAME: &str = "spillway_login";

pub fn login_token(request: &HttpRequest) -> Option<String> {
    // `cookie` allocates even when there are none.
    let cookie = request.headers().get(COOKIE).and_then(|_| request.cookie(COOKIE_NAME))?;
    Some(cookie.value().to_owned())
}

/// `Lax`, so that a link to one's own private paste opens from anywhere. No lifetime takes the cookie away.
pub fn login_cookie(links: &Links, token: String, lifetime: Duration) -> Cookie<'static> {
    Cookie::build(COOKIE_NAME, token)
        .path(if links.path.is_empty() { "/".to_owned() } else { links.path.clone() })
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(links.origin.starts_with("https:"))
        .max_age(lifetime.try_into().unwrap_or(time::Duration::MAX))
        .finish()
}
