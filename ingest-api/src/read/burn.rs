//! Decides a burn: which requests may burn a paste unasked, how a person confirms, and which reader wins the race.

use actix_web::HttpRequest;
use actix_web::http::header::{AUTHORIZATION, USER_AGENT};
use spillway_domain::install::Install;
use spillway_domain::paste::LinkKey;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::time;

use super::LivePastes;
use crate::http::{HttpResult, Problem, is_browser, is_prefetch};

const TICKET_TTL_SECONDS: i64 = 60;
/// Parts of the `User-Agent` of browsers, crawlers, and the services that preview links in chats.
const AUTOMATIC_AGENTS: &str = "mozilla bot crawl spider preview unfurl embed opengraph scraper facebookexternalhit \
    whatsapp slack skype teams mattermost rocket.chat zulip synapse mastodon pleroma akkoma misskey cardyb iframely \
    viber vkshare snapchat pinterest wechat micromessenger kakaotalk line/ discourse google";

/// Removes a burn paste for its one reader. The index picks that reader among all nodes, and the others get 404.
pub async fn burn(pastes: &LivePastes, row: &PasteRow) -> HttpResult<()> {
    pastes.remove(row).await?;
    if row.paste.is_expired(time::now()) { Err(Problem::no_paste()) } else { Ok(()) }
}

/// Whether a request comes from a program that was told to read a paste, and not from one that fetches links by itself.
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
    !(is_browser(request) || is_prefetch(request) || is_embedded || agent.is_some_and(is_automatic))
}

/// Signed proof that a person has confirmed a burn, for a browser that runs no script and so must read with a GET.
pub struct BurnTickets([u8; 32]);

impl BurnTickets {
    pub fn new(install: &Install) -> Self {
        Self(install.derive_key("spillway burn ticket v1"))
    }

    pub fn issue(&self, key: LinkKey) -> String {
        let until = time::now().as_second() + TICKET_TTL_SECONDS;
        format!("{until}.{}", self.sign(key, until))
    }

    pub fn is_valid(&self, ticket: &str, key: LinkKey) -> bool {
        let Some((until, signature)) = ticket.split_once('.') else { return false };
        let (Ok(until), Ok(signature)) = (until.parse(), signature.parse::<blake3::Hash>()) else { return false };
        until >= time::now().as_second() && signature == self.sign(key, until)
    }

    fn sign(&self, key: LinkKey, until: i64) -> blake3::Hash {
        blake3::keyed_hash(&self.0, format!("{key}/{until}").as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    #[test]
    fn a_ticket_is_valid_for_its_own_paste_until_it_expires() {
        let tickets = BurnTickets::new(&Install::random());
        let [key, other] = ["AAAAAAA", "AAAAAAB"].map(|key| key.parse().unwrap());
        assert!(tickets.is_valid(&tickets.issue(key), key));
        assert!(!tickets.is_valid(&tickets.issue(key), other));
        let past = time::now().as_second() - 1;
        assert!(!tickets.is_valid(&format!("{past}.{}", tickets.sign(key, past)), key));
    }

    #[test]
    fn curl_reads_deliberately_and_a_link_preview_does_not() {
        let agent = |agent| is_deliberate(&TestRequest::get().insert_header((USER_AGENT, agent)).to_http_request());
        assert!(agent("curl/8.5.0") && !agent("Slackbot-LinkExpanding 1.0"));
    }
}
