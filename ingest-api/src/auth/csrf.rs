//! The guard against cross-site request forgery (CSRF). A browser says which site made it send a write, in headers
//! that no page can set, so forms and scripts need no token.

use actix_web::HttpRequest;
use actix_web::http::header::{HOST, ORIGIN};

use crate::http::{HttpResult, Problem};

pub(super) fn refuse_cross_site(our_origin: &str, request: &HttpRequest) -> HttpResult<()> {
    if is_same_origin(our_origin, request) == Some(false) { Err(forged()) } else { Ok(()) }
}

/// The CSRF check for a write that a cookie authorises.
pub(super) fn require_same_site(our_origin: &str, request: &HttpRequest) -> HttpResult<()> {
    match is_same_origin(our_origin, request) {
        Some(true) => Ok(()),
        Some(false) => Err(forged()),
        None => Err(Problem::forbidden("a write with a login's cookie needs an `Origin` header: or send an API key")),
    }
}

/// `None` if the request does not say where it comes from. A sibling subdomain is not ours.
fn is_same_origin(our_origin: &str, request: &HttpRequest) -> Option<bool> {
    let headers = request.headers();
    if let Some(site) = headers.get("sec-fetch-site") {
        return Some(site == "same-origin" || site == "none");
    }
    // Over plain HTTP a browser sends only `Origin`, and may reach the node by another name than `public_url`.
    let origin = headers.get(ORIGIN)?.to_str().unwrap_or_default();
    let (our_scheme, _) = our_origin.split_once("://")?;
    let is_this_host = |(scheme, host): (&str, &str)| {
        (scheme == our_scheme || scheme == "https") && headers.get(HOST).is_some_and(|asked| asked == host)
    };
    Some(origin == our_origin || origin.split_once("://").is_some_and(is_this_host))
}

fn forged() -> Problem {
    Problem::forbidden("another site made the browser send this request")
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    #[test]
    fn only_our_own_origin_or_the_requests_host_is_the_same_origin() {
        for (origin, expected) in [
            ("https://example.org", true),
            ("https://node", true),
            ("http://node", false),
            ("https://a.example.org", false),
            ("null", false),
        ] {
            let request = TestRequest::post().insert_header((HOST, "node")).insert_header((ORIGIN, origin));
            assert_eq!(is_same_origin("https://example.org", &request.to_http_request()), Some(expected), "{origin}");
        }
    }
}
