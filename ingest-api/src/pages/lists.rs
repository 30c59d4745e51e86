//! The public pastes, the trending ones, and one's own.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::paste::Paste;

use super::frame::Frame;
use super::parts::{Icon, words};
use super::paste::{badges, facts, title};
use crate::node::Node;
use crate::problem::Problem;
use crate::{list, stats};

const TRENDING_SHOWN: usize = 25;

pub async fn public(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let found = list::public(&node, &request).await?;
    let entries = found.rows.iter().map(|row| entry(&frame, &row.paste, html! {})).collect();
    Ok(page(&frame, "Public pastes", "What people have chosen to list, newest first.", entries, found.next))
}

pub async fn trending(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let found = stats::trending(&node, &request, TRENDING_SHOWN).await?;
    let reads = |reads| html! { span.badge.good { (words::count(reads, "read")) } };
    let entries = found.iter().map(|trend| entry(&frame, &trend.row.paste, reads(trend.reads))).collect();
    Ok(page(&frame, "Trending", "The public pastes that were read most in the last hour.", entries, None))
}

pub async fn own(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::User, &node, &request).await?;
    let found = list::own(&node, &request).await?;
    let controls = |paste: &Paste| {
        let route = |page: &str| frame.to(format_args!("/{}/{page}", paste.link));
        html! {
            (badges(paste))
            a.button.plain href=(route("stats")) title="Statistics" aria-label="Statistics" { (Icon::Chart) }
            a.button.plain href=(route("delete")) title="Delete" aria-label="Delete" { (Icon::Bin) }
        }
    };
    let entries = found.rows.iter().map(|row| entry(&frame, &row.paste, controls(&row.paste))).collect();
    Ok(page(&frame, "My pastes", "What you have pasted while logged in or with your keys.", entries, found.next))
}

fn entry(frame: &Frame<'_>, paste: &Paste, aside: Markup) -> Markup {
    html! {
        li {
            div {
                a.name href=(frame.to(format_args!("/{}", paste.link))) { bdi { (title(paste)) } }
                ul.facts { @if let Some(syntax) = &paste.syntax { li { (syntax) } } (facts(paste)) }
            }
            div.aside { (aside) }
        }
    }
}

fn page(frame: &Frame<'_>, name: &str, about: &str, entries: Vec<Markup>, next: Option<String>) -> HttpResponse {
    let content = html! {
        div.column {
            header.heading { h1 { (name) } p.quiet { (about) } }
            @if entries.is_empty() {
                p.card.empty { "Nothing here yet. " a href=(frame.to("/")) { "Make a paste" } "." }
            } @else {
                ol.card.entries { @for entry in entries { (entry) } }
            }
            @if let Some(cursor) = next {
                p.hint { a.button href={ "?cursor=" (cursor) } rel="next" { "Older pastes" } }
            }
        }
    };
    frame.count_visit("screen", None);
    frame.page(name, content)
}
