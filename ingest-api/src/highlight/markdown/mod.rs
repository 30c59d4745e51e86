//! Markdown as a document that can run nothing and load nothing: HTML in it is text, and an image is a link.

mod footnotes;
mod headings;
mod links;

use std::time::Instant;

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use self::footnotes::Footnotes;
use self::headings::Headings;
use self::links::BareLinks;
use super::markup;
use super::style::MAX_RUNS;
use super::syntax::Tokenizer;
use super::text::without_byte_order_mark;

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_FOOTNOTES);

/// `None` if the document has too many elements. Code blocks and bare links that are reached after the deadline stay
/// plain.
pub fn render(text: &str, id_prefix: &str, tokenizer: &Tokenizer, deadline: Instant) -> Option<Markup> {
    // The parser cuts a text at each `_` or `&`, also within an address.
    let parser = TextMergeStream::new(Parser::new_ext(without_byte_order_mark(text), OPTIONS));
    let parsed: Vec<Event> = parser.take(MAX_RUNS + 1).collect();
    if parsed.len() > MAX_RUNS {
        return None;
    }
    let mut document = String::new();
    pulldown_cmark::html::push_html(&mut document, rewrite(parsed, id_prefix, tokenizer, deadline).into_iter());
    // The content security policy forbids inline styles. The author's own `<` are escaped, so only real cells match.
    for cell in ["<th", "<td"] {
        document = document.replace(&format!("{cell} style=\"text-align: "), &format!("{cell} class=\"align-"));
    }
    for block in ["<ul", "<ol", "<blockquote"] {
        document = document.replace(block, &format!("{block} dir=\"auto\""));
    }
    Some(PreEscaped(document))
}

/// Replaces each event by which the author could write a tag, a target or an id.
fn rewrite<'a>(parsed: Vec<Event<'a>>, id_prefix: &'a str, tokenizer: &Tokenizer, deadline: Instant) -> Vec<Event<'a>> {
    let (mut headings, mut heading_id) = (Headings::of(&parsed, id_prefix), String::new());
    let (mut footnotes, mut open_notes) = (Footnotes::new(id_prefix), Vec::new());
    let (mut bare_links, mut open_links) = (BareLinks::until(deadline), 0_usize);
    let (mut parsed, mut events) = (parsed.into_iter(), Vec::new());
    while let Some(event) = parsed.next() {
        let rewritten = match event {
            Event::Text(text) if open_links == 0 => bare_links.link(text),
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(Tag::CodeBlock(kind)) => code_block(&kind, &mut parsed, tokenizer, deadline),
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                open_links += 1;
                // A badge is an image within a link, and links cannot nest.
                let tag = (open_links == 1).then(|| links::opening_tag(link_type, &dest_url, &headings));
                Event::InlineHtml(tag.unwrap_or_default().into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                open_links = open_links.saturating_sub(1);
                Event::InlineHtml(if open_links == 0 { "</a>" } else { "" }.into())
            }
            Event::Start(Tag::Heading { level, .. }) => {
                heading_id = headings.next_id();
                let id = Some(heading_id.clone().into());
                Event::Start(Tag::Heading { level, id, classes: Vec::new(), attrs: Vec::new() })
            }
            Event::End(TagEnd::Heading(level)) => {
                let anchor = html! { a.anchor href={ "#" (heading_id) } tabindex="-1" aria-hidden="true" {} };
                Event::Html(format!("{}</{level}>\n", anchor.0).into())
            }
            Event::FootnoteReference(label) => footnotes.cite(&label, open_links > 0),
            Event::Start(Tag::FootnoteDefinition(label)) => {
                open_notes.push((label, events.len()));
                continue;
            }
            Event::End(TagEnd::FootnoteDefinition) => {
                if let Some((label, start)) = open_notes.pop() {
                    footnotes.define(&label, events.drain(start..).collect());
                }
                continue;
            }
            other => other,
        };
        events.push(rewritten);
    }
    events.extend(footnotes.into_list());
    events
}

/// Takes the block's events from `parsed`.
fn code_block<'a>(
    kind: &CodeBlockKind,
    parsed: &mut impl Iterator<Item = Event<'a>>,
    tokenizer: &Tokenizer,
    deadline: Instant,
) -> Event<'static> {
    let mut code = String::new();
    while let Some(Event::Text(text)) = parsed.next() {
        code.push_str(&text);
    }
    let language = match kind {
        CodeBlockKind::Fenced(info) if Instant::now() < deadline => info.split([' ', ',']).next(),
        _ => None,
    };
    let tokens = language.map(|language| tokenizer.tokenize(&code, language, deadline)).unwrap_or_default();
    Event::Html(html! { pre tabindex="0" { code { (markup::unnumbered(&code, &tokens.runs)) } } }.0.into())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn every_id_and_every_link_to_one_has_the_prefix() {
        let (source, deadline) = ("# a\n[b](#a)[^c]\n\n[^c]: d", Instant::now() + Duration::from_secs(60));
        let document = render(source, "f2-", &Tokenizer::new(), deadline).unwrap();
        let html = document.0 + &markup::numbered("a", &[], "f2-").0;
        for (start, count) in [(" id=\"", 4), (" href=\"#", 5)] {
            assert_eq!([start, &format!("{start}f2-")].map(|start| html.matches(start).count()), [count; 2], "{html}");
        }
    }
}
