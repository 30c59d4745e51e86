//! A paste's revisions, and what one of them changed.

use std::time::{Duration, Instant};

use actix_web::web::Data;
use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::paste::Paste;

use super::files::{self, PageFile};
use super::view::PasteViewer;
use super::{revision_query, title, token};
use crate::backpressure::Class;
use crate::highlight::{Text, diff};
use crate::http::HttpResult;
use crate::pages::{Icon, Page, humanize};
use crate::read::Revision;

/// For all of a page's diffs together.
const COMPARE_FOR: Duration = Duration::from_millis(500);
/// The memory that comparing takes for each byte and each line.
const MEMORY_A_BYTE: usize = 4;
const MEMORY_A_LINE: usize = 48;

pub async fn show(viewer: Data<PasteViewer>, page: Page) -> HttpResult {
    let (reader, reading) = (&viewer.reader, viewer.reader.open(&page.request).await?);
    let paste = &reading.row.paste;
    if paste.burn || paste.is_encrypted {
        return Ok(page.redirect(format_args!("/{}", paste.link)).finish());
    }
    let revisions = reader.pastes.revisions(&reading.row).await?;
    let earlier = revisions.iter().find(|it| it.number() < paste.revision());
    let changes = match earlier {
        Some(earlier) => {
            let (old, new) = (files::load(&reading.at(earlier)).await?, files::load(&reading).await?);
            let reservation =
                reader.budget.reserve(Class::Reads, &page.request, old.iter().chain(&new).map(memory_for).sum())?;
            let is_one_text = paste.files_size.or(earlier.row.paste.files_size).is_none();
            let compare = move || Ok((compare(&old, &new, is_one_text), reservation).0);
            let files = reader.offloads.of(Class::Reads).run(compare).await?;
            reader.pastes.require_alive(&earlier.row.paste).await?;
            html! { (heading(&earlier.row.paste, paste)) (files) }
        }
        None => {
            html! { p.card.empty { "Revision " (paste.revision()) " is the oldest, so there is nothing to compare it with." } }
        }
    };
    let may_delete = revisions.len() > 1 && token::may_edit(&viewer.install, &page, paste);
    let content = html! {
        header.heading {
            h1 { "History of " a href=(page.url(format_args!("/{}", paste.link))) { bdi { (title(paste)) } } }
            ul.facts { li { (humanize::count(revisions.len(), "revision")) } }
        }
        div.history {
            section aria-label="Changes" { (changes) }
            ol.card.entries aria-label="Revisions" { @for revision in &revisions { (entry(&page, revision, paste, may_delete)) } }
        }
    };
    let reply = page.render_large(Class::Reads, &format!("History of {}", title(paste)), content)?;
    reader.pastes.require_alive(paste).await?;
    if earlier.is_some() {
        reading.complete().await?;
    }
    Ok(reply)
}

fn memory_for(file: &PageFile) -> usize {
    let text = file.text.as_ref().map_or(&[][..], Text::as_bytes);
    text.len() * MEMORY_A_BYTE + text.iter().filter(|&&byte| byte == b'\n' || byte == b'\r').count() * MEMORY_A_LINE
}

fn entry(page: &Page, revision: &Revision, chosen: &Paste, may_delete: bool) -> Markup {
    let paste = &revision.row.paste;
    let route = |name| page.url(format_args!("/{}{name}{}", paste.link, revision_query(paste)));
    html! {
        li aria-current=[(revision.number() == chosen.revision()).then_some("true")] {
            div {
                a.name href=(route("/history")) { "Revision " (revision.number()) }
                ul.facts {
                    li { (humanize::relative(revision.stored.paste.created_at)) }
                    li { (ByteSize(paste.content_size().into()).to_string()) }
                }
            }
            div.aside {
                a.button.plain href=(route("")) { "View" }
                @if may_delete {
                    a.button.plain href=(route("/delete")) aria-label={ "Delete revision " (revision.number()) } { (Icon::BIN) }
                }
            }
        }
    }
}

fn heading(old: &Paste, new: &Paste) -> Markup {
    let change = |what, old: &Option<String>, new: &Option<String>| {
        let shown = |it: &Option<String>| html! { bdi { (it.as_deref().unwrap_or("none")) } };
        html! { @if old != new { p.quiet { (what) ": " del { (shown(old)) } " → " ins { (shown(new)) } } } }
    };
    html! {
        div.heading {
            h2 { "From revision " (old.revision()) " to " (new.revision()) }
            (change("Title", &old.title, &new.title))
            (change("Syntax", &old.syntax, &new.syntax))
        }
    }
}

/// Files are paired by name. A paste of one text has no name to go by.
fn compare(old: &[PageFile], new: &[PageFile], is_one_text: bool) -> Markup {
    let deadline = Instant::now() + COMPARE_FOR;
    let named = |files: &[PageFile], name: &str| files.iter().position(|file| is_one_text || file.name == name);
    let kept = new.iter().map(|file| (&file.name, named(old, &file.name).map(|at| &old[at]), Some(file)));
    let removed = old.iter().filter(|file| named(new, &file.name).is_none()).map(|file| (&file.name, Some(file), None));
    let mut changed = kept
        .chain(removed)
        .filter(|(_, old, new)| !old.zip(*new).is_some_and(|(old, new)| old.has_bytes_of(new)))
        .peekable();
    html! {
        @if changed.peek().is_none() { p.card.empty { "The content is the same." } }
        @for (name, old, new) in changed {
            article.card.paste {
                @if !is_one_text {
                    @let change = if old.is_none() { "added" } else if new.is_none() { "removed" } else { "changed" };
                    div.toolbar { h2.file-name { bdi { (name) } " " small { (change) } } }
                }
                @if let Some((old, new)) = text_of(old).zip(text_of(new)) {
                    (diff::render(old, new, deadline))
                } @else {
                    p.empty { "This file is not text, or is too large to compare." }
                }
            }
        }
    }
}

/// A file that a revision lacks compares as an empty text.
fn text_of(file: Option<&PageFile>) -> Option<&str> {
    file.map_or(Some(""), |file| file.text.as_ref().map(Text::as_str))
}
