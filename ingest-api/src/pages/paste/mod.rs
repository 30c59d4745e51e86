//! The pages that create, show and delete a paste.

pub mod confirm_burn;
pub mod delete;
pub mod download;
pub mod new;
pub mod share;
pub mod stats;
mod text;
pub mod view;

use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::Visibility;
use spillway_domain::paste::{Paste, visibility_name};

use super::humanize;

pub fn title(paste: &Paste) -> &str {
    paste.title.as_deref().unwrap_or("Untitled")
}

/// A paste's title, if that reads as the name of a file.
fn file_name(paste: &Paste) -> Option<&str> {
    let is_a_name =
        |title: &&str| !title.contains([' ', '/', '\\']) && (title.contains('.') || title.ends_with("file"));
    paste.title.as_deref().filter(is_a_name)
}

/// The items of a `ul.facts`.
pub fn facts(paste: &Paste) -> Markup {
    html! {
        li { (ByteSize(paste.size.into()).to_string()) }
        li { (humanize::relative(paste.created_at)) }
        @if let Some(expiry) = paste.expires_at { li { "expires " (humanize::relative(expiry)) } }
    }
}

pub fn badges(paste: &Paste) -> Markup {
    html! {
        span.badge.good[paste.visibility == Visibility::Public] { (visibility_name(paste.visibility)) }
        @if paste.burn { span.badge.warn { "burns" } }
    }
}
