//! Where a login leads: the route that a browser was at, carried through the login pages as `next`.

use actix_web::HttpRequest;
use actix_web::http::Method;
use actix_web::http::header::REFERER;
use url::Url;
use url::form_urlencoded::{byte_serialize, parse};

use crate::accounts::{CALLBACK_ROUTE, START_ROUTE};
use crate::http::{Links, app_data};

const LOGIN_ROUTES: [&str; 4] = ["/login", "/signup", START_ROUTE, CALLBACK_ROUTE];

/// A route of ours, with its query.
pub struct Destination(String);

impl Destination {
    /// The `next` of a login page, any other page itself, or the page that sent a form.
    pub fn of(request: &HttpRequest) -> Self {
        let route = if is_login_route(request.path()) {
            parse(request.query_string().as_bytes()).find(|(name, _)| name == "next").map(|(_, next)| next.into_owned())
        } else if matches!(*request.method(), Method::GET | Method::HEAD) {
            request.uri().path_and_query().map(ToString::to_string)
        } else {
            referring_route(request)
        };
        Self::new(route.as_deref().unwrap_or_default())
    }

    /// Anyone can write a link to the login page, so anything but a route of ours gives the front page.
    pub fn new(route: &str) -> Self {
        let path = route.split(['?', '#']).next().unwrap_or_default();
        let is_dots = |segment: &str| matches!(&*segment.to_ascii_lowercase().replace("%2e", "."), "." | "..");
        let is_ours = path.starts_with('/')
            && !path.starts_with("//")
            && !path.contains('\\')
            && !path.split('/').any(is_dots)
            && route.bytes().all(|byte| byte.is_ascii_graphic());
        Self(if is_ours && !is_login_route(path) { route } else { "/" }.to_owned())
    }

    pub fn route(&self) -> &str {
        &self.0
    }

    /// One of the login's routes, such that it leads here.
    pub fn by_way_of(&self, login_route: &str) -> String {
        match self.route() {
            "/" => login_route.to_owned(),
            route => format!("{login_route}?next={}", byte_serialize(route.as_bytes()).collect::<String>()),
        }
    }
}

pub fn is_login_route(path: &str) -> bool {
    LOGIN_ROUTES.contains(&path)
}

/// Our pages send `Referer` only to ourselves, and a form's own address is often no page.
fn referring_route(request: &HttpRequest) -> Option<String> {
    let url = Url::parse(request.headers().get(REFERER)?.to_str().ok()?).ok()?;
    url[url::Position::BeforePath..].strip_prefix(&app_data::<Links>(request).path).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_route_of_ours_is_a_destination() {
        for route in ["/mine", "/-AAAAAA", "/_AAAAAA.rs", "/?a=b", "/sql?query=a\\b/../c//d"] {
            assert_eq!(Destination::new(route).route(), route);
        }
        let others = ["", "mine", "//example.org", "/\\example.org", "https://example.org", "/\t/example.org", "/é"];
        for route in others.into_iter().chain(["/../other", "/a/%2E%2e/b", "/.//example.org", "/login?next=/mine"]) {
            assert_eq!(Destination::new(route).route(), "/", "{route}");
        }
    }
}
