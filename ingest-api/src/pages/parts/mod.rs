//! The pieces that pages are made of.

pub mod chart;
mod fields;
mod icon;
pub mod words;

use maud::{Markup, html};

pub use self::fields::{FIELDS_LIMIT, Fields};
pub use self::icon::Icon;
use crate::problem::Problem;

/// Why a form came back.
pub fn complaint(refusal: Option<&Problem>) -> Markup {
    html! {
        @if let Some(problem) = refusal {
            p.notice.bad role="alert" { (Icon::Warning) span { (words::sentence(&problem.cause)) } }
        }
    }
}

/// A text to take away, such as a link or a key.
pub fn copyable(id: &str, label: &str, text: &str) -> Markup {
    html! {
        div.copyable {
            input id=(id) readonly value=(text) aria-label=(label);
            button.scripted type="button" data-copy={ "#" (id) } { (Icon::Copy) span { "Copy" } }
        }
    }
}
