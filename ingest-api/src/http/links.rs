//! The URLs in replies.

use std::fmt::Display;
use std::future::{Ready, ready};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use actix_web::dev::Payload;
use actix_web::http::header::HOST;
use actix_web::{FromRequest, HttpRequest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use spillway_domain::paste::LinkKey;
use url::{Host, Url};

use super::problem::HttpResult;
use super::{Problem, app_data};

pub struct Links {
    /// Without a final slash.
    base: String,
    /// The two halves of `base`: `https://example.org`, and `/paste` or nothing.
    pub origin: String,
    pub path: String,
    /// The node listens on every address and has no `public_url`, so only a request can say by which name it is known.
    /// Otherwise links never depend on `Host`, which is the client's to choose.
    follows_host: bool,
}

/// [`Links`], resolved for one request.
pub struct Urls {
    pub base: String,
}

impl Links {
    pub fn new(public_url: Option<&str>, address: SocketAddr) -> io::Result<Self> {
        let Some(text) = public_url else {
            let (base, follows_host) = (format!("http://{}", reachable(address)), address.ip().is_unspecified());
            return Ok(Self { origin: base.clone(), path: String::new(), base, follows_host });
        };
        let fits = |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none();
        let url = Url::parse(text).ok().filter(|url| fits(url) && names_a_host(url)).ok_or_else(|| {
            let cause = format!("`public_url` is {text:?}, not a URL such as `https://example.org/paste`");
            io::Error::new(io::ErrorKind::InvalidInput, cause)
        })?;
        Ok(Self {
            base: url.as_str().trim_end_matches('/').to_owned(),
            origin: url.origin().ascii_serialization(),
            path: url.path().trim_end_matches('/').to_owned(),
            follows_host: false,
        })
    }

    pub fn of(&self, request: &HttpRequest) -> Urls {
        let asked = self.follows_host.then(|| origin_asked_for(request)).flatten();
        Urls { base: asked.unwrap_or_else(|| self.base.clone()) }
    }
}

impl Urls {
    pub fn paste(&self, key: LinkKey) -> String {
        format!("{}/{key}", self.base)
    }

    pub fn raw(&self, key: LinkKey) -> String {
        format!("{}/raw/{key}", self.base)
    }

    /// PrivateBin's form of a link, to which its clients add the secret.
    pub fn encrypted(&self, key: LinkKey) -> String {
        format!("{}/?{key}", self.base)
    }
}

/// A file's name as it stands in a URL, or in `Content-Disposition`.
pub fn path_segment(name: &str) -> impl Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(name, ESCAPED)
}

impl FromRequest for Urls {
    type Error = Problem;
    type Future = Ready<HttpResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Ok(app_data::<Links>(request).of(request)))
    }
}

/// An address at which this machine can connect to a listener, which `0.0.0.0` is not.
pub fn reachable(listening: SocketAddr) -> SocketAddr {
    let ip = match listening.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, listening.port())
}

fn origin_asked_for(request: &HttpRequest) -> Option<String> {
    let host = request.headers().get(HOST)?.to_str().ok()?;
    let is_plain = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
    let url = Url::parse(&format!("http://{host}")).ok().filter(|url| is_plain && names_a_host(url))?;
    Some(url.origin().ascii_serialization())
}

fn names_a_host(url: &Url) -> bool {
    !matches!(url.host(), Some(Host::Ipv4(Ipv4Addr::UNSPECIFIED) | Host::Ipv6(Ipv6Addr::UNSPECIFIED)))
}
