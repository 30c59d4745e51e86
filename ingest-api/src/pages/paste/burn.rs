//! The question that comes before a burn, and its answer.
//!
//! The text is sent once and kept nowhere, so the browser must not give up on that reply, as it would at a second click.
//! The script ignores a second click. Without scripts the first leads to a page with no button, which fetches the text.

use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};
use actix_web::http::header::REFRESH;
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use maud::html;
use spillway_domain::paste::{LinkKey, Paste};
use spillway_domain::time;

use super::{delete, view};
use crate::callers;
use crate::node::Node;
use crate::pages::frame::Frame;
use crate::pages::parts::{Fields, Icon, copyable};
use crate::problem::Problem;
use crate::read::{Reading, is_speculative, key_in_path};

const WITHOUT_SCRIPTS: &str = "without_scripts";
const TICKET_SECONDS: i64 = 60;

/// It shows nothing that the author wrote, not even the title.
pub fn ask(frame: &Frame<'_>, paste: &Paste) -> HttpResponse {
    let (key, is_author) = (paste.link, delete::is_author(frame, paste));
    let content = html! {
        section.card.message.fiery {
            (Icon::Flame)
            h1 { "This paste can be read only once" }
            @if is_author {
                p { "Pass this link on. The first person to open the paste destroys it, and that includes you." }
                (copyable("link", "Link", &frame.node.links.of(frame.request).paste(key)))
            } @else {
                p { "Opening it destroys it. Be ready to copy what you need." }
            }
            form.actions method="post" action=(frame.to(format_args!("/{key}/burn"))) {
                // The script takes this out, so it is also there until the script has loaded.
                input type="hidden" name=(WITHOUT_SCRIPTS) value="true" data-unscripted;
                button.primary[!is_author] { "Open and burn" }
                @if is_author { a.button href=(frame.to(format_args!("/{key}/delete"))) { "Delete" } }
            }
        }
    };
    frame.page("Burn after reading", content)
}

/// Link previews send no POST.
pub async fn confirm(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    callers::refuse_cross_site(&node, &request)?;
    let is_scripted = Fields::receive(&node, &request, payload).await?.get(WITHOUT_SCRIPTS).is_empty();
    let (frame, reading) = (Frame::open(&node, &request).await?, Reading::open(&node, &request).await?);
    if is_scripted {
        return view::serve(&frame, reading.confirmed(), None).await;
    }
    let (key, until) = (reading.row.paste.link, time::now().as_second() + TICKET_SECONDS);
    let next = frame.to(format_args!("/{key}/burn?ticket={until}.{}", signature(&node, key, until)));
    let content = html! {
        section.card.message.fiery {
            (Icon::Flame)
            h1 { "Opening the paste" }
            p.quiet { "If nothing happens, " a href=(next) rel="nofollow" { "go on" } "." }
        }
    };
    let mut page = frame.page("Opening", content);
    let refresh = format!("0; url={next}").try_into().map_err(|_| Problem::invalid("the link is no valid URL"))?;
    page.headers_mut().insert(REFRESH, refresh);
    Ok(page)
}

/// Without a ticket from [`confirm`], it asks again.
pub async fn redeem(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let (frame, key) = (Frame::open(&node, &request).await?, key_in_path(&request)?);
    let is_valid = |ticket: String| {
        let (until, signed) = ticket.split_once('.')?;
        let until = until.parse().ok().filter(|&until| until >= time::now().as_second())?;
        Some(signed.parse::<blake3::Hash>().ok()? == signature(&node, key, until))
    };
    if frame.query("ticket").and_then(is_valid) != Some(true) || is_speculative(&request) {
        return Ok(frame.redirect(format_args!("/{key}")).finish());
    }
    view::serve(&frame, Reading::open(&node, &request).await?.confirmed(), None).await
}

/// A page that shows a burnt paste loads this as an image, where there is no script to clear it.
pub async fn shown(node: Data<Node>, request: HttpRequest) -> HttpResponse {
    HttpResponse::NoContent().cookie(cookie_against_back(&Frame::reopen(&node, &request))).finish()
}

/// Chromium keeps a page for Back, text and all, unless a cookie that the page can see has changed since it came.
pub fn cookie_against_back(frame: &Frame<'_>) -> Cookie<'static> {
    let cookie = Cookie::build("spillway_sent", rand::random::<u32>().to_string()).path(frame.to("/"));
    cookie.max_age(Duration::minutes(1)).http_only(true).same_site(SameSite::Lax).finish()
}

fn signature(node: &Node, key: LinkKey, until: i64) -> blake3::Hash {
    blake3::keyed_hash(&node.stores.install.derive_key("spillway burn ticket v1"), format!("{key}/{until}").as_bytes())
}
