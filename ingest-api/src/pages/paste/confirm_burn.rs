//! A browser's confirmation of a burn.
//!
//! The text is sent once and kept nowhere, so the browser must not abandon that reply, as it would at a second click.
//! The script ignores a second click. Without scripts, a click opens a page with no button, which loads the text.

use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};
use actix_web::http::Method;
use actix_web::http::header::REFRESH;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::html;

use super::view::{PasteViewer, WITHOUT_SCRIPTS};
use crate::body::{BodyLimit, Form, RequestBody};
use crate::http::{HttpResult, Problem, is_prefetch, key_in_path};
use crate::pages::{Icon, Page};
use crate::read::BurnTickets;

/// The confirmation is a POST, which link previews do not send.
pub async fn confirm(viewer: Data<PasteViewer>, tickets: Data<BurnTickets>, body: RequestBody) -> HttpResult {
    let request = body.request.clone();
    viewer.reader.callers.refuse_cross_site(&request)?;
    let is_scripted = Form::receive(body, BodyLimit::FORM).await?.text(WITHOUT_SCRIPTS).is_empty();
    let (page, reading) = (Page::open(&request).await?, viewer.reader.open(&request).await?);
    if is_scripted {
        return viewer.render(&page, reading.confirmed(), None).await;
    }
    let key = reading.row.paste.link;
    let next = page.url(format_args!("/{key}/burn?ticket={}", tickets.issue(key)));
    let content = html! {
        section.card.message.fiery {
            (Icon::FLAME)
            h1 { "Opening the paste" }
            p.quiet { "If nothing happens, " a href=(next) rel="nofollow" { "go on" } "." }
        }
    };
    let mut reply = page.render("Opening", content);
    let refresh = format!("0; url={next}").try_into().map_err(|_| Problem::invalid("the link is no valid URL"))?;
    reply.headers_mut().insert(REFRESH, refresh);
    Ok(reply)
}

/// Burns and shows the paste. Without a ticket from [`confirm`], redirects to the confirmation page.
pub async fn redeem(viewer: Data<PasteViewer>, tickets: Data<BurnTickets>, page: Page) -> HttpResult {
    let key = key_in_path(&page.request)?;
    // HEAD burns nothing, so it must not learn the page's length, which depends on the text.
    let is_unseen = is_prefetch(&page.request) || page.request.method() == Method::HEAD;
    if !page.query("ticket").is_some_and(|ticket| tickets.is_valid(&ticket, key)) || is_unseen {
        return Ok(page.redirect(format_args!("/{key}")).finish());
    }
    viewer.render(&page, viewer.reader.open(&page.request).await?.confirmed(), None).await
}

/// Sets [`back_cache_cookie`]. A burnt paste's page loads this route as an image if no script runs to clear the text.
pub async fn shown(request: HttpRequest) -> HttpResponse {
    HttpResponse::NoContent().cookie(back_cache_cookie(&Page::reopen(&request))).finish()
}

/// A cookie with a new value. Chromium keeps a page and its text for Back unless one of the page's cookies changes.
pub fn back_cache_cookie(page: &Page) -> Cookie<'static> {
    let cookie = Cookie::build("spillway_sent", rand::random::<u32>().to_string()).path(page.url("/"));
    cookie.max_age(Duration::minutes(1)).http_only(true).same_site(SameSite::Lax).finish()
}
