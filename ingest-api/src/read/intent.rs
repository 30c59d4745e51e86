//! Whether a request comes from a program that was told to read a paste, or from one that fetches links by itself.

use actix_web::HttpRequest;
use actix_web::http::header::{AUTHORIZATION, USER_AGENT};

use crate::pages;

/// Each says that the browser is fetching ahead, or for a preview.
const SPECULATION_HEADERS: [&str; 4] = ["sec-purpose", "purpose", "x-purpose", "x-moz"];
/// Parts of the `User-Agent` of browsers, crawlers, and the services that preview links in chats.
const AUTOMATIC_AGENTS: &str = "mozilla bot crawl spider preview unfurl embed opengraph scraper facebookexternalhit \
    whatsapp slack skype teams mattermost rocket.chat zulip synapse mastodon pleroma akkoma misskey cardyb iframely \
    viber vkshare snapchat pinterest wechat micromessenger kakaotalk line/ discourse google";

pub fn is_deliberate(request: &HttpRequest) -> bool {
    let headers = request.headers();
    if headers.contains_key(AUTHORIZATION) {
        return true;
    }
    let agent = headers.get(USER_AGENT).map(|agent| String::from_utf8_lossy(agent.as_bytes()).to_lowercase());
    // PowerShell calls itself Mozilla.
    let is_automatic =
        |agent: String| !agent.contains("powershell") && AUTOMATIC_AGENTS.split(' ').any(|part| agent.contains(part));
    let is_embedded = headers.get("sec-fetch-dest").is_some_and(|destination| destination != "empty");
    !(pages::is_browser(request) || is_speculative(request) || is_embedded || agent.is_some_and(is_automatic))
}

pub fn is_speculative(request: &HttpRequest) -> bool {
    SPECULATION_HEADERS.iter().any(|name| request.headers().contains_key(*name))
}
