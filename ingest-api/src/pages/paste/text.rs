//! The card that shows one text. A page may have several, so the script and the style sheet find its parts by class.

use maud::{Markup, html};

use crate::highlight::{Encoding, Highlighted, MAX_NUMBERED_LINES};
use crate::pages::{Icon, humanize};

/// The toolbar has `name`, the switches, Copy, and then `actions`. The switches are check boxes that the style sheet
/// reads, so they need no script and no second request.
pub fn card(text: &Highlighted, name: Markup, actions: Markup) -> Markup {
    let is_prose = text.language.is_none() && !text.is_unfinished;
    html! {
        article.card.paste {
            div.toolbar {
                (name)
                @if text.document.is_some() {
                    label.switch.source { input type="checkbox"; (Icon::CODE) "Source" }
                }
                label.switch.wrap { input type="checkbox" checked[is_prose]; (Icon::WRAP) "Wrap" }
                span.spacer {}
                button.scripted.copy type="button" { (Icon::COPY) span { "Copy" } }
                (actions)
            }
            @if let Some(document) = &text.document { div.document { (document) } }
            pre.code id={ (text.id_prefix) "text" } tabindex="0" data-original=[&text.original] {
                code { (text.lines) }
            }
            p.caveats { (caveats(text)) }
        }
    }
}

/// The items of a `ul.facts`.
pub fn facts(text: &Highlighted) -> Markup {
    html! {
        li { (text.language.unwrap_or("Plain text")) }
        @if text.encoding == Encoding::Utf16 { li { "UTF-16" } }
        li { (humanize::count(text.line_count, "line")) }
    }
}

fn caveats(text: &Highlighted) -> Markup {
    html! {
        @if text.is_unfinished { "Some of this text is too long or too slow to highlight, and is shown plain. " }
        @if text.is_terminal {
            "Escape sequences are left out, and so is text that was overwritten. Copy and Download have both. "
        }
        @if text.line_count > MAX_NUMBERED_LINES {
            "Only the first " (humanize::count(MAX_NUMBERED_LINES, "line")) " are numbered. "
        }
        @if text.encoding == Encoding::Unknown {
            "Bytes that are not UTF-8 are shown and copied as �; the download has them as they came."
        }
    }
}
