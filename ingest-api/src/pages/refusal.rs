//! A refusal as a page.

use actix_web::HttpResponse;
use actix_web::dev::ServiceResponse;
use actix_web::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use actix_web::http::{Method, StatusCode};
use actix_web::web::Data;
use maud::html;

use super::frame::Frame;
use super::parts::{Icon, words};
use super::{is_browser, login};
use crate::node::Node;
use crate::problem::Problem;

/// Restates a reply as a page, if it is a refusal and its client a browser.
pub fn explain(reply: ServiceResponse) -> ServiceResponse {
    if Problem::of(&reply).is_none() || !is_browser(reply.request()) || reply.request().path().starts_with("/api/") {
        return reply;
    }
    let request = reply.request().clone();
    let Some(node) = request.app_data::<Data<Node>>() else { return reply };
    let mut reply = Problem::restate(reply, |problem| page(&Frame::reopen(node, &request), problem));
    if reply.status().is_redirection() {
        reply.headers_mut().remove(WWW_AUTHENTICATE);
    }
    reply
}

fn page(frame: &Frame<'_>, problem: &Problem) -> HttpResponse {
    let request = frame.request;
    let needs_login = problem.status == StatusCode::UNAUTHORIZED && !request.headers().contains_key(AUTHORIZATION);
    if needs_login && request.method() == Method::GET {
        return frame.redirect(login::route_back_to(request)).finish();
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
            (Icon::Warning)
            h1 { (title) }
            @if !needs_login { p { (words::sentence(&problem.cause)) } }
            @if problem.cause == Problem::no_paste().cause {
                p.quiet { "It may have expired, been deleted or been burnt. A private paste opens only for its owner." }
            }
            @if needs_login {
                a.button href=(frame.to("/login")) { "Log in" }
            } @else {
                a.button href=(frame.to("/")) { "New paste" }
            }
        }
    };
    frame.form_page(title, content, Some(problem))
}
