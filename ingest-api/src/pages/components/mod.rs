//! The pieces that pages are made of.

pub mod chart;
pub mod humanize;
mod icon;

use maud::{Markup, html};

pub use self::icon::Icon;
use crate::http::Problem;

/// Says why a form was refused.
pub fn error_notice(refusal: Option<&Problem>) -> Markup {
    html! {
        @if let Some(problem) = refusal {
            p.notice.bad role="alert" { (Icon::WARNING) span { (humanize::sentence(&problem.cause)) } }
        }
    }
}

/// A table that scrolls. `head` and each of `rows` are the cells of a row.
pub fn table(label: &str, head: Markup, rows: impl Iterator<Item = Markup>) -> Markup {
    html! {
        div.grid tabindex="0" role="region" aria-label=(label) {
            table { thead { tr { (head) } } tbody { @for row in rows { tr { (row) } } } }
        }
    }
}

/// A text with a button that copies it, such as a link or a key.
pub fn copyable(id: &str, label: &str, text: &str) -> Markup {
    html! {
        div.copyable {
            input id=(id) readonly value=(text) aria-label=(label);
            button.scripted type="button" data-copy={ "#" (id) } { (Icon::COPY) span { "Copy" } }
        }
    }
}
