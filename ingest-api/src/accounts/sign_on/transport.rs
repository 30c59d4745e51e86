//! Requests to the provider. None follows a redirect, and each has a bound on its time and on its reply's size.

use std::path::Path;
use std::time::Duration;

use reqwest::header::ACCEPT;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use spillway_domain::Cause;
use url::{Host, Url};

use crate::http::{HttpResult, Problem, quote};

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 256 << 10;

/// An OAuth error reply.
#[derive(Deserialize)]
struct Refusal {
    error: String,
    #[serde(default)]
    error_description: String,
}

pub fn client(issuer: &Url, ca_file: Option<&Path>) -> Result<Client, Cause> {
    let mut client = Client::builder()
        .user_agent(concat!("spillway/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .timeout(ANSWER_WITHIN)
        // A pooled connection would belong to one request thread's runtime.
        .pool_max_idle_per_host(0)
        .tls_built_in_root_certs(ca_file.is_none() && issuer.scheme() == "https");
    if let Some(file) = ca_file {
        let place = format!("cannot read {}, `oidc.ca_file`", file.display());
        let pem = std::fs::read(file).map_err(|error| Cause::within(&place, error))?;
        let authorities = Certificate::from_pem_bundle(&pem).map_err(|error| Cause::within(&place, error))?;
        if authorities.is_empty() {
            return Err(Cause::within(place, "it holds no certificate"));
        }
        client = authorities.into_iter().fold(client, |client, authority| client.add_root_certificate(authority));
    }
    Ok(if is_loopback(issuer) { client.no_proxy() } else { client }.build()?)
}

/// Whether secrets may be sent there, and keys taken from there.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// `what` names the endpoint in errors.
pub async fn fetch_json<T: DeserializeOwned>(what: &str, request: RequestBuilder) -> HttpResult<T> {
    let no_answer = |error: reqwest::Error| {
        let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
        let root = root.map(ToString::to_string).unwrap_or_default();
        let details = Cause::from(error).reworded(|message| format!("its {what}: {message}: {root}"));
        Problem::outage("the provider of single sign-on does not answer: try again", details)
    };
    let mut response = request.header(ACCEPT, "application/json").send().await.map_err(no_answer)?;
    let (status, mut body) = (response.status(), Vec::new());
    while let Some(piece) = response.chunk().await.map_err(no_answer)? {
        if body.len() + piece.len() > MAX_REPLY_BYTES {
            return Err(unusable(format!("its {what} sent more than {MAX_REPLY_BYTES} bytes")));
        }
        body.extend_from_slice(&piece);
    }
    if status.is_success() {
        return serde_json::from_slice(&body).map_err(|error| unusable(Cause::within(format!("its {what}"), error)));
    }
    let Ok(Refusal { error, error_description }) = serde_json::from_slice(&body) else {
        return Err(unusable(format!("its {what} answered {status}")));
    };
    let details = format!("its {what} answered {status} with {}: {}", quote(&error), quote(&error_description));
    if error == "invalid_grant" {
        return Err(
            Problem::forbidden("the provider's code has lapsed or been used: log in again").with_details(details)
        );
    }
    Err(unusable(details))
}

pub fn unusable(details: impl Into<Cause>) -> Problem {
    Problem::outage(
        "the provider of single sign-on gave no usable answer: the node's log tells the operator why",
        details,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_and_loopback_are_protected() {
        for (url, expected) in [
            ("https://id.example.org", true),
            ("http://127.0.0.2:9000", true),
            ("http://[::1]", true),
            ("http://localhost", true),
            ("http://localhost.example.org", false),
            ("http://id.example.org", false),
            ("ftp://127.0.0.1", false),
            ("javascript:alert(1)", false),
        ] {
            assert_eq!(is_protected(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
