//! How a user names a server, and a paste on one.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use spillway_domain::paste::LinkKey;
use url::Url;

/// The routes under which a paste has other URLs than its link.
const PREFIXES: [&str; 4] = ["/raw", "/share", "/documents", "/api/v1/pastes"];

/// What a server's URLs start with. It may have a path, and has no final slash.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseUrl(String);

impl FromStr for BaseUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("expected a URL such as https://paste.example.org")?;
        Ok(Self(format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))))
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A key, or a URL that ends in one. An extension, a query and a fragment are dropped.
#[derive(Clone)]
pub struct Link {
    pub base: Option<BaseUrl>,
    pub key: LinkKey,
}

impl FromStr for Link {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let key_in = |name: &str| name.split_once('.').map_or(name, |(key, _)| key).parse::<LinkKey>();
        if !text.contains('/') {
            return Ok(Self { base: None, key: key_in(text.trim())? });
        }
        let BaseUrl(url) = text.parse()?;
        let (route, name) = url.rsplit_once('/').filter(|(route, _)| route.contains("//")).context("it has no key")?;
        let base = PREFIXES.iter().find_map(|prefix| route.strip_suffix(prefix)).unwrap_or(route);
        Ok(Self { base: Some(base.parse()?), key: key_in(name)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_url_of_a_paste_gives_its_server_and_key() {
        for route in ["", "/raw", "/share", "/documents", "/api/v1/pastes"] {
            for tail in ["", ".rs", "?a=b#L1"] {
                let link: Link = format!("https://example.org/paste{route}/abc1234{tail}").parse().unwrap();
                assert_eq!(link.base.unwrap().to_string(), "https://example.org/paste");
                assert_eq!(link.key.to_string(), "abc1234");
            }
        }
    }

    #[test]
    fn a_bare_key_names_no_server_and_a_bare_server_is_no_link() {
        assert!("abc1234".parse::<Link>().unwrap().base.is_none());
        assert!(["https://example.org/", "ftp://example.org/abc1234"].iter().all(|it| it.parse::<Link>().is_err()));
    }
}
