//! Errors as pages, for browsers.

use actix_web::HttpResponse;
use actix_web::dev::ServiceResponse;
use actix_web::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use actix_web::http::{Method, StatusCode};
use maud::html;

use super::destination::Destination;
use super::{Icon, Page, humanize};
use crate::http::{Problem, is_browser};

/// Rewrites an error reply as a page, if its client is a browser.
pub fn error_page(reply: ServiceResponse) -> ServiceResponse {
    if Problem::of(&reply).is_none() || !is_browser(reply.request()) || reply.request().path().starts_with("/api/") {
        return reply;
    }
    let request = reply.request().clone();
    let mut reply = Problem::rewrite_error(reply, |problem| render(&Page::reopen(&request), problem));
    if reply.status().is_redirection() {
        reply.headers_mut().remove(WWW_AUTHENTICATE);
    }
    reply
}

fn render(page: &Page, problem: &Problem) -> HttpResponse {
    let request = &page.request;
    let needs_login = problem.status == StatusCode::UNAUTHORIZED && !request.headers().contains_key(AUTHORIZATION);
    if needs_login && request.method() == Method::GET {
        return page.redirect(Destination::of(request).by_way_of("/login")).finish();
    }
    let title = match problem.status {
        StatusCode::NOT_FOUND => "Nothing here",
        StatusCode::UNAUTHORIZED => "Log in first",
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::TOO_MANY_REQUESTS => "A little too fast",
        status if status.is_server_error() => "Back in a moment",
        _ => "That did not work",
    };
    let content = html! {
        section.card.message {
            (Icon::WARNING)
            h1 { (title) }
            @if !needs_login { p { (humanize::sentence(&problem.cause)) } }
            @if problem.cause == Problem::no_paste().cause {
                p.quiet { "It may have expired, been deleted or been burnt. A private paste opens only for its owner." }
            }
            @if needs_login {
                a.button href=(page.login_url()) data-login { "Log in" }
            } @else {
                a.button href=(page.url("/")) { "New paste" }
            }
        }
    };
    page.render_form(title, content, Some(problem))
}
