//! The logins that a browser has begun at the provider. Each is kept in a signed cookie, so any node can finish it.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::cookie::Cookie;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::install::Install;
use spillway_domain::{time, to_json};

use crate::auth::HostCookie;
use crate::http::Links;

/// How long someone may take at the provider.
pub const ATTEMPT_TTL: Duration = Duration::from_secs(15 * 60);
/// Logins that one browser may have under way, in as many tabs. A further one replaces the oldest.
const MAX_ATTEMPTS: usize = 4;
/// A browser drops a cookie of more than 4 KiB, and a proxy refuses a request whose cookies are too large together.
const MAX_DESTINATION_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    /// Ties the provider's answer to this browser.
    pub state: String,
    /// Ties the ID token to this login.
    pub nonce: String,
    /// PKCE's secret, without which a stolen code is of no use.
    pub verifier: String,
    /// The route that the login leads to.
    pub destination: String,
    until: Timestamp,
}

impl Attempt {
    /// A destination that is too long loses its query.
    pub fn new(destination: &str) -> Self {
        let secret = || BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
        let path = destination.split('?').next().unwrap_or_default();
        let fitting = [destination, path].into_iter().find(|route| to_json(route).len() <= MAX_DESTINATION_BYTES);
        let (destination, until) = (fitting.unwrap_or("/").to_owned(), time::now() + ATTEMPT_TTL);
        Self { state: secret(), nonce: secret(), verifier: secret(), destination, until }
    }
}

pub struct Attempts {
    cookies: [HostCookie; MAX_ATTEMPTS],
    signing_key: [u8; 32],
}

impl Attempts {
    pub fn new(install: &Install, links: &Links) -> Self {
        let cookies = std::array::from_fn(|place| HostCookie::new(links, &format!("spillway_sign_on_{place}")));
        Self { cookies, signing_key: install.derive_key("spillway sign-on attempt v1") }
    }

    /// The cookie that keeps `attempt`. It is chosen at random among the free ones, since tabs may begin at once.
    pub fn keep(&self, request: &HttpRequest, attempt: &Attempt) -> Cookie<'static> {
        let age = |cookie: &&HostCookie| (self.read(cookie, request).map(|held| held.until), rand::random::<u32>());
        let cookie = self.cookies.iter().min_by_key(age).expect("there are cookies");
        cookie.build(self.seal(attempt), ATTEMPT_TTL)
    }

    /// The attempt that has this `state`, and the `Set-Cookie` value that removes it.
    pub fn take(&self, request: &HttpRequest, state: &str) -> Option<(Attempt, Cookie<'static>)> {
        self.cookies.iter().find_map(|cookie| {
            // Hashes are compared in constant time.
            let is_asked = |held: &Attempt| blake3::hash(held.state.as_bytes()) == blake3::hash(state.as_bytes());
            Some((self.read(cookie, request).filter(is_asked)?, cookie.removal()))
        })
    }

    fn read(&self, cookie: &HostCookie, request: &HttpRequest) -> Option<Attempt> {
        self.open(&cookie.token(request)?)
    }

    fn seal(&self, attempt: &Attempt) -> String {
        let json = to_json(attempt).into_bytes();
        let signature = blake3::keyed_hash(&self.signing_key, &json);
        BASE64_URL_SAFE_NO_PAD.encode([signature.as_bytes().as_slice(), &json].concat())
    }

    fn open(&self, sealed: &str) -> Option<Attempt> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (signature, json) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        if blake3::keyed_hash(&self.signing_key, json) != *signature {
            return None;
        }
        serde_json::from_slice(json).ok().filter(|attempt: &Attempt| time::now() < attempt.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempts() -> Attempts {
        Attempts::new(&Install::random(), &Links::new(None, ([127, 0, 0, 1], 80).into()).unwrap())
    }

    #[test]
    fn an_attempt_opens_only_in_its_own_install_and_until_it_lapses() {
        let (ours, attempt) = (attempts(), Attempt::new("/mine"));
        assert_eq!(ours.open(&ours.seal(&attempt)).unwrap().destination, "/mine");
        assert!(ours.open(&attempts().seal(&attempt)).is_none());
        assert!(ours.open(&ours.seal(&Attempt { until: time::now(), ..attempt })).is_none());
    }

    #[test]
    fn a_destination_is_cut_so_that_all_of_a_browsers_cookies_fit_in_8_kib() {
        let of_length = |start: &str, bytes: usize| Attempt::new(&format!("{start:x<bytes$}"));
        assert_eq!(of_length("/sql?query=", 5000).destination, "/sql");
        assert_eq!(of_length("/", 5000).destination, "/");
        let longest = of_length("/sql?query=", MAX_DESTINATION_BYTES - 2);
        assert_eq!(longest.destination.len(), MAX_DESTINATION_BYTES - 2);
        assert!(MAX_ATTEMPTS * attempts().seal(&longest).len() < 7 << 10);
    }
}
