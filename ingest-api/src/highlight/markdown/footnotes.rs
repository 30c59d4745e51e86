//! A document's footnotes: numbered as they are first cited, and listed at its end. No id holds a note's label.

use std::collections::HashMap;

use maud::{PreEscaped, html};
use pulldown_cmark::Event;

pub struct Footnotes<'a> {
    id_prefix: &'a str,
    /// The number of each label that is cited, in lower case.
    numbers: HashMap<String, usize>,
    /// Each note's label, in lower case, and its content.
    notes: Vec<(String, Vec<Event<'a>>)>,
}

impl<'a> Footnotes<'a> {
    pub fn new(id_prefix: &'a str) -> Self {
        Self { id_prefix, numbers: HashMap::new(), notes: Vec::new() }
    }

    /// The mark that stands in the text. Within a link it leads nowhere, since links cannot nest.
    pub fn cite(&mut self, label: &str, is_within_link: bool) -> Event<'static> {
        let (prefix, next) = (self.id_prefix, self.numbers.len() + 1);
        let number = *self.numbers.entry(label.to_lowercase()).or_insert(next);
        let mark = html! {
            sup id=[(number == next).then(|| format!("{prefix}fnref-{number}"))] {
                @if is_within_link { (number) } @else { a href={ "#" (prefix) "fn-" (number) } { (number) } }
            }
        };
        Event::InlineHtml(mark.0.into())
    }

    pub fn define(&mut self, label: &str, content: Vec<Event<'a>>) {
        self.notes.push((label.to_lowercase(), content));
    }

    /// Notes that nothing cites come last, so that no text is lost.
    pub fn into_list(self) -> Option<Event<'static>> {
        let Self { id_prefix: prefix, mut numbers, notes } = self;
        let mut notes: Vec<_> = notes.into_iter().map(|(label, content)| (numbers.remove(&label), content)).collect();
        notes.sort_by_key(|(number, _)| number.unwrap_or(usize::MAX));
        let is_needed = !notes.is_empty();
        let list = html! {
            ol.footnotes {
                @for (number, content) in notes {
                    li id=[number.map(|number| format!("{prefix}fn-{number}"))] value=[number] {
                        (as_html(content))
                        @if let Some(number) = number {
                            a href={ "#" (prefix) "fnref-" (number) } aria-label="Back to the text" { "↑" }
                        }
                    }
                }
            }
        };
        is_needed.then(|| Event::Html(list.0.into()))
    }
}

fn as_html(events: Vec<Event>) -> PreEscaped<String> {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    PreEscaped(html)
}
