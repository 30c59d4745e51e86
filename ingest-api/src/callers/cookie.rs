//! The cookie in which a browser keeps its login's token.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::http::header::COOKIE;

use crate::links::Links;

const NAME: &str = "spillway_login";

pub struct LoginCookie {
    name: String,
    path: String,
    is_secure: bool,
}

impl LoginCookie {
    /// Over HTTPS it has the prefix `__Host-`, so no sibling subdomain can set it. That needs the path `/`, and then the
    /// name keeps installs under one host apart.
    pub fn new(links: &Links) -> Self {
        let (name, path) = match (links.is_https(), links.path.as_str()) {
            (false, "") => (NAME.to_owned(), "/"),
            (false, path) => (NAME.to_owned(), path),
            (true, "") => (format!("__Host-{NAME}"), "/"),
            (true, path) => (format!("__Host-{NAME}_{:.8}", blake3::hash(path.as_bytes()).to_hex().as_str()), "/"),
        };
        Self { name, path: path.to_owned(), is_secure: links.is_https() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Names are compared as they were sent: a browser would let anyone set `%5F_Host-…`, which decodes to ours.
    pub fn token(&self, request: &HttpRequest) -> Option<String> {
        let mut lines = request.headers().get_all(COOKIE).map(|line| String::from_utf8_lossy(line.as_bytes()));
        lines.find_map(|line| {
            let mut cookies = line.split(';').filter_map(|cookie| cookie.trim_ascii().split_once('='));
            cookies.find(|(name, _)| *name == self.name).map(|(_, token)| token.to_owned())
        })
    }

    /// `Lax`, so that a link to one's own private paste opens from anywhere. No lifetime takes the cookie away.
    pub fn holding(&self, token: String, lifetime: Duration) -> Cookie<'static> {
        Cookie::build(self.name.clone(), token)
            .path(self.path.clone())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.is_secure)
            .max_age(lifetime.try_into().unwrap_or(time::Duration::MAX))
            .finish()
    }
}
