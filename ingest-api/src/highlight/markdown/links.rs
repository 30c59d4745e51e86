//! A document's links: where one may lead, and which bare addresses become one.

use std::time::Instant;

use linkify::{Link, LinkFinder, LinkKind};
use maud::html;
use pulldown_cmark::{CowStr, Event, LinkType};
use url::Url;

use super::headings::Headings;

/// The search's time can grow with the square of a word's length, so a longer word stays text.
const MAX_WORD_BYTES: usize = 2000;
const MAX_BARE_LINKS: usize = 10_000;

/// A link leads to the web, an email address or a heading. A relative link has no base URL in a paste.
pub fn opening_tag(kind: LinkType, target: &str, headings: &Headings) -> String {
    let tag = match target.strip_prefix('#') {
        _ if kind == LinkType::Email => outward_tag(&format!("mailto:{target}")),
        Some(fragment) => headings.find(fragment).map(|id| format!(r##"<a href="#{}">"##, html! { (id) }.0)),
        None => outward_tag(target),
    };
    tag.unwrap_or_else(|| "<a>".to_owned())
}

fn outward_tag(target: &str) -> Option<String> {
    let url = Url::parse(target).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"))?;
    Some(format!(r#"<a rel="nofollow ugc noreferrer" href="{}">"#, html! { (url.as_str()) }.0))
}

pub struct BareLinks {
    left: usize,
    deadline: Instant,
}

impl BareLinks {
    pub fn until(deadline: Instant) -> Self {
        Self { left: MAX_BARE_LINKS, deadline }
    }

    /// The text, with a link for each address in it.
    pub fn link<'a>(&mut self, text: CowStr<'a>) -> Event<'a> {
        let (mut linked, mut written, mut start) = (String::new(), 0, 0);
        for word in text.split_inclusive(char::is_whitespace) {
            let may_have_one = word.len() <= MAX_WORD_BYTES && ["://", "www.", "@"].iter().any(|it| word.contains(it));
            if may_have_one && self.left > 0 && Instant::now() < self.deadline {
                let mut finder = LinkFinder::new();
                finder.url_must_have_scheme(word.contains("://") || !word.contains("www."));
                for (link, tag) in finder.links(word).filter_map(with_tag).take(self.left) {
                    let (before, address) =
                        (html! { (text[written..start + link.start()]) }, html! { (link.as_str()) });
                    linked.extend([&before.0, &tag, &address.0, "</a>"]);
                    (written, self.left) = (start + link.end(), self.left - 1);
                }
            }
            start += word.len();
        }
        if linked.is_empty() {
            return Event::Text(text);
        }
        Event::InlineHtml((linked + &html! { (text[written..]) }.0).into())
    }
}

/// With no scheme an address needs `www.`, or every `main.rs` would be one.
fn with_tag(link: Link<'_>) -> Option<(Link<'_>, String)> {
    let scheme = match link.kind() {
        LinkKind::Email => "mailto:",
        _ if link.as_str().starts_with("www.") => "https://",
        _ => "",
    };
    let tag = outward_tag(&format!("{scheme}{}", link.as_str()))?;
    Some((link, tag))
}
