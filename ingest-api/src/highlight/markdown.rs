//! Markdown as a document that can run nothing and load nothing: HTML in it is text, and an image is a link.

use std::time::Instant;

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use url::Url;

use super::markup;
use super::style::MAX_RUNS;
use super::syntax::Tokenizer;

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

/// `None` if the document has too many elements. Code blocks that are reached after the deadline stay plain.
pub fn render(text: &str, tokenizer: &Tokenizer, deadline: Instant) -> Option<Markup> {
    let mut parser = Parser::new_ext(text, OPTIONS);
    let mut events = Vec::new();
    let mut open_links = 0_usize;
    while let Some(event) = parser.next() {
        if events.len() >= MAX_RUNS {
            return None;
        }
        events.push(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(Tag::CodeBlock(kind)) => code_block(&kind, &mut parser, tokenizer, deadline),
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                open_links += 1;
                // A badge is an image within a link, and links cannot nest.
                Event::InlineHtml(if open_links == 1 { open_link(link_type, &dest_url) } else { String::new() }.into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                open_links = open_links.saturating_sub(1);
                Event::InlineHtml(if open_links == 0 { "</a>" } else { "" }.into())
            }
            other => other,
        });
    }
    let mut document = String::new();
    pulldown_cmark::html::push_html(&mut document, events.into_iter());
    // The content security policy forbids inline styles. The author's own `<` are escaped, so only real cells match.
    for cell in ["<th", "<td"] {
        document = document.replace(&format!("{cell} style=\"text-align: "), &format!("{cell} class=\"align-"));
    }
    for block in ["<ul", "<ol", "<blockquote"] {
        document = document.replace(block, &format!("{block} dir=\"auto\""));
    }
    Some(PreEscaped(document))
}

/// Takes the block's events from `parser`.
fn code_block(kind: &CodeBlockKind, parser: &mut Parser, tokenizer: &Tokenizer, deadline: Instant) -> Event<'static> {
    let mut code = String::new();
    while let Some(Event::Text(text)) = parser.next() {
        code.push_str(&text);
    }
    let language = match kind {
        CodeBlockKind::Fenced(info) if Instant::now() < deadline => info.split([' ', ',']).next(),
        _ => None,
    };
    let tokens = language.map(|language| tokenizer.tokenize(&code, language, deadline)).unwrap_or_default();
    Event::Html(html! { pre tabindex="0" { code { (markup::unnumbered(&code, &tokens.runs)) } } }.0.into())
}

/// Only web and email links get a target. A relative link has no base URL in a paste.
fn open_link(kind: LinkType, target: &str) -> String {
    let url = Url::parse(&if kind == LinkType::Email { format!("mailto:{target}") } else { target.to_owned() });
    match url.ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto")) {
        Some(url) => format!(r#"<a rel="nofollow ugc noreferrer" href="{}">"#, html! { (url.as_str()) }.0),
        None => "<a>".to_owned(),
    }
}
