//! How a user names a server, and a paste on one.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use spillway_domain::paste::LinkKey;
use url::{Url, form_urlencoded};

use super::encryption::Secret;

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

/// A key, or any URL of a paste. An extension is dropped, and so is a fragment that names a line or a heading.
#[derive(Clone)]
pub struct Link {
    pub base: Option<BaseUrl>,
    pub key: LinkKey,
    pub file: Option<String>,
    pub revision: Option<u32>,
    pub secret: Option<Secret>,
}

impl FromStr for Link {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (text, fragment) = text.trim().split_once('#').unwrap_or((text.trim(), ""));
        let (address, query) = text.split_once('?').unwrap_or((text, ""));
        let parameter =
            |name| form_urlencoded::parse(query.as_bytes()).find(|(it, _)| it == name).map(|(_, value)| value);
        let revision = parameter("revision").map(|it| it.parse()).transpose().context("its `revision` is no number")?;

        // PrivateBin's form of a link, which only an encrypted paste has.
        let in_query = parameter("pasteid").unwrap_or(query.split('&').next().unwrap_or_default().into()).parse();
        if let (Ok(key), true) = (in_query, address.ends_with('/')) {
            let secret = (!fragment.is_empty()).then(|| fragment.parse()).transpose()?;
            return Ok(Self { base: Some(address.parse()?), key, file: None, revision, secret });
        }
        let (base, key, file) =
            if address.contains('/') { split_url(address)? } else { (None, key_in(address)?, None) };
        Ok(Self { base, key, file, revision, secret: fragment.parse().ok() })
    }
}

fn key_in(name: &str) -> anyhow::Result<LinkKey> {
    Ok(name.split_once('.').map_or(name, |(key, _)| key).parse()?)
}

/// The server, the key and the file's name.
fn split_url(address: &str) -> anyhow::Result<(Option<BaseUrl>, LinkKey, Option<String>)> {
    let BaseUrl(url) = address.parse()?;
    let (route, name) = url.rsplit_once('/').filter(|(route, _)| route.contains("//")).context("it has no key")?;
    if let Some((base, Ok(key))) = route.rsplit_once("/raw/").map(|(base, key)| (base, key.parse())) {
        return Ok((Some(base.parse()?), key, Some(percent_decode_str(name).decode_utf8()?.into())));
    }
    let base = PREFIXES.iter().find_map(|prefix| route.strip_suffix(prefix)).unwrap_or(route);
    Ok((Some(base.parse()?), key_in(name)?, None))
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
    fn a_url_may_name_a_file_a_revision_or_a_secret() {
        let link: Link = "https://example.org/raw/abc1234/my%20notes.md?revision=2#notes".parse().unwrap();
        assert_eq!((link.file.as_deref(), link.revision, link.secret.is_some()), (Some("my notes.md"), Some(2), false));
        let secret = "1".repeat(32);
        for form in ["?", "?pasteid=", ""] {
            let link: Link = format!("https://example.org/paste/{form}abc1234#{secret}").parse().unwrap();
            assert_eq!(
                (&*link.base.unwrap().0, link.secret.unwrap().to_string()),
                ("https://example.org/paste", secret.clone())
            );
        }
    }

    #[test]
    fn a_bare_key_names_no_server_and_a_bare_server_is_no_link() {
        assert!("abc1234".parse::<Link>().unwrap().base.is_none());
        assert!(["https://example.org/", "ftp://example.org/abc1234"].iter().all(|it| it.parse::<Link>().is_err()));
    }
}
