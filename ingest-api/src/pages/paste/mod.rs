//! The pages that create, show, edit and delete a paste.

pub mod composer;
pub mod confirm_burn;
mod content;
pub mod delete;
pub mod download;
pub mod edit;
mod encrypted;
mod files;
pub mod history;
mod line_ends;
pub mod new;
pub mod share;
pub mod stats;
mod text;
pub mod token;
pub mod view;

use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::Visibility;
use spillway_domain::paste::{Paste, visibility_name};

use super::{Icon, Page, humanize};

pub fn title(paste: &Paste) -> &str {
    match &paste.title {
        Some(title) => title,
        None if paste.is_encrypted => "Encrypted paste",
        None if paste.files_size.is_some() => "Untitled files",
        None => "Untitled",
    }
}

/// The items of a `ul.facts`.
pub fn facts(paste: &Paste) -> Markup {
    html! {
        li { (ByteSize(paste.content_size().into()).to_string()) }
        li { (humanize::relative(paste.created_at)) }
        @if let Some(expiry) = paste.expires_at { li { "expires " (humanize::relative(expiry)) } }
    }
}

pub fn badges(paste: &Paste) -> Markup {
    html! {
        span.badge.good[paste.visibility == Visibility::Public] { (visibility_name(paste.visibility)) }
        @if paste.is_encrypted { span.badge.good { "encrypted" } }
        @if paste.burn { span.badge.warn { "burns" } }
    }
}

/// What a link needs in order to lead to this revision, and not to whichever is newest.
fn revision_query(paste: &Paste) -> String {
    format!("?revision={}", paste.revision())
}

/// The links under a paste. `own` goes first.
fn afterword(page: &Page, paste: &Paste, own: Markup) -> Markup {
    let route = |name: &str| page.url(format_args!("/{}/{name}", paste.link));
    html! {
        footer.afterword {
            (own)
            a href=(route("stats")) { (Icon::CHART) "Statistics" }
            a href=(route("report")) { (Icon::FLAG) "Report" }
            a href=(route("delete")) { (Icon::BIN) "Delete" }
        }
    }
}
