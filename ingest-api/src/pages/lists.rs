//! The public pastes, the trending ones, and one's own.

use actix_web::HttpResponse;
use actix_web::web::Data;
use maud::{Markup, html};
use spillway_domain::paste::Paste;

use super::paste::{badges, facts, title};
use super::{Icon, Page, humanize};
use crate::http::HttpResult;
use crate::list::{Lister, UnknownOptions};

const TRENDING_SHOWN: usize = 25;

pub async fn public(lister: Data<Lister>, page: Page) -> HttpResult {
    let found = lister.public(&page.request, UnknownOptions::Ignore).await?;
    let entries = found.rows.iter().map(|row| entry(&page, &row.paste, html! {})).collect();
    Ok(render(&page, "Public pastes", "What people have chosen to list, newest first.", entries, found.next))
}

pub async fn trending(lister: Data<Lister>, page: Page) -> HttpResult {
    let found = lister.trending(&page.request, TRENDING_SHOWN).await?;
    let reads = |reads| html! { span.badge.good { (humanize::count(reads, "read")) } };
    let entries = found.iter().map(|trend| entry(&page, &trend.row.paste, reads(trend.reads))).collect();
    Ok(render(&page, "Trending", "The public pastes that were read most in the last hour.", entries, None))
}

pub async fn own(lister: Data<Lister>, page: Page) -> HttpResult {
    let found = lister.own(&page.request, UnknownOptions::Ignore).await?;
    let controls = |paste: &Paste| {
        let route = |name: &str| page.url(format_args!("/{}/{name}", paste.link));
        html! {
            (badges(paste))
            a.button.plain href=(route("stats")) title="Statistics" aria-label="Statistics" { (Icon::CHART) }
            a.button.plain href=(route("delete")) title="Delete" aria-label="Delete" { (Icon::BIN) }
        }
    };
    let entries = found.rows.iter().map(|row| entry(&page, &row.paste, controls(&row.paste))).collect();
    Ok(render(&page, "My pastes", "What you have pasted while logged in or with your keys.", entries, found.next))
}

fn entry(page: &Page, paste: &Paste, aside: Markup) -> Markup {
    html! {
        li {
            div {
                a.name href=(page.url(format_args!("/{}", paste.link))) { bdi { (title(paste)) } }
                ul.facts { @if let Some(syntax) = &paste.syntax { li { (syntax) } } (facts(paste)) }
            }
            div.aside { (aside) }
        }
    }
}

fn render(page: &Page, name: &str, about: &str, entries: Vec<Markup>, next: Option<String>) -> HttpResponse {
    let content = html! {
        div.column {
            header.heading { h1 { (name) } p.quiet { (about) } }
            @if entries.is_empty() {
                p.card.empty { "Nothing here yet. " a href=(page.url("/")) { "Make a paste" } "." }
            } @else {
                ol.card.entries { @for entry in entries { (entry) } }
            }
            @if let Some(cursor) = next {
                p.hint { a.button href={ "?cursor=" (cursor) } rel="next" { "Older pastes" } }
            }
        }
    };
    page.count_visit("screen", None);
    page.render(name, content)
}
