//! A cookie that only this install sets and reads, such as the one in which a browser keeps its session's token.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::http::header::COOKIE;

use crate::http::Links;

pub struct HostCookie {
    pub name: String,
    path: String,
    is_secure: bool,
}

impl HostCookie {
    /// Over HTTPS the cookie's name has the prefix `__Host-`, so no sibling subdomain can set it. That prefix requires
    /// the path `/`, so installs under one host are kept apart by the cookie's name.
    pub fn new(links: &Links, name: &str) -> Self {
        let is_secure = links.origin.starts_with("https:");
        let (name, path) = match (is_secure, links.path.as_str()) {
            (false, "") => (name.to_owned(), "/"),
            (false, path) => (name.to_owned(), path),
            (true, "") => (format!("__Host-{name}"), "/"),
            (true, path) => (format!("__Host-{name}_{:.8}", blake3::hash(path.as_bytes()).to_hex().as_str()), "/"),
        };
        Self { name, path: path.to_owned(), is_secure }
    }

    /// Names are compared as they were sent: a browser would let anyone set `%5F_Host-…`, which decodes to ours.
    pub fn token(&self, request: &HttpRequest) -> Option<String> {
        let mut lines = request.headers().get_all(COOKIE).map(|line| String::from_utf8_lossy(line.as_bytes()));
        lines.find_map(|line| {
            let mut cookies = line.split(';').filter_map(|cookie| cookie.trim_ascii().split_once('='));
            cookies.find(|(name, _)| *name == self.name).map(|(_, token)| token.to_owned())
        })
    }

    /// `Lax`, so that it comes with a link or a redirect from another site. A zero `ttl` removes the cookie.
    pub fn build(&self, token: String, ttl: Duration) -> Cookie<'static> {
        Cookie::build(self.name.clone(), token)
            .path(self.path.clone())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.is_secure)
            .max_age(ttl.try_into().unwrap_or(time::Duration::MAX))
            .finish()
    }

    pub fn removal(&self) -> Cookie<'static> {
        self.build(String::new(), Duration::ZERO)
    }
}
