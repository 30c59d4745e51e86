//! Writes a text and its runs as HTML. Every character of the text goes through maud's escaping.

use std::fmt::Write;
use std::ops::Range;

use maud::{Markup, PreEscaped, Render};

use super::style::{Style, StyleRun};

/// Later lines are shown as one block: a megabyte of line ends would otherwise make a million elements.
pub const MAX_NUMBERED_LINES: usize = 20_000;

/// Each line is an element that a link can name. The style sheet adds the numbers, so that they are never copied.
pub(super) fn numbered(text: &str, runs: &[StyleRun], id_prefix: &str) -> Markup {
    let prefix = id_prefix.render().0;
    let mut writer = Writer::new(text, runs);
    let mut start = 0;
    for (line, number) in text.split_inclusive('\n').zip(1..=MAX_NUMBERED_LINES) {
        writer.tag(format_args!(
            r##"<span id="{prefix}L{number}"><a href="#{prefix}L{number}" tabindex="-1" aria-hidden="true"></a>"##
        ));
        writer.text(start..start + line.len());
        writer.html.push_str("</span>");
        start += line.len();
    }
    if start < text.len() {
        writer.html.push_str("<span>");
        writer.text(start..text.len());
        writer.html.push_str("</span>");
    }
    writer.finish()
}

pub(super) fn unnumbered(text: &str, runs: &[StyleRun]) -> Markup {
    let mut writer = Writer::new(text, runs);
    writer.text(0..text.len());
    writer.finish()
}

struct Writer<'a> {
    text: &'a str,
    /// The runs that have not begun yet.
    runs: &'a [StyleRun],
    style: Style,
    html: String,
}

impl<'a> Writer<'a> {
    fn new(text: &'a str, runs: &'a [StyleRun]) -> Self {
        Self { text, runs, style: Style::Plain, html: String::with_capacity(text.len() * 2) }
    }

    /// A browser's parser turns a carriage return into a line feed unless it is escaped, and drops a NUL in any form.
    fn finish(mut self) -> Markup {
        for (character, escaped) in [('\r', "&#13;"), ('\0', "␀")] {
            if self.html.contains(character) {
                self.html = self.html.replace(character, escaped);
            }
        }
        PreEscaped(self.html)
    }

    fn tag(&mut self, tag: std::fmt::Arguments<'_>) {
        self.html.write_fmt(tag).expect("a string takes any text");
    }

    /// Writes a range of the text. Callers must pass the ranges in order.
    fn text(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            while let Some((run, later)) = self.runs.split_first().filter(|(run, _)| run.start <= start) {
                (self.style, self.runs) = (run.style, later);
            }
            let stop = self.text.ceil_char_boundary(self.runs.first().map_or(end, |next| next.start.min(end)));
            match self.style {
                Style::Plain => {}
                Style::Token(token) => self.tag(format_args!(r#"<span class="{}">"#, token.class())),
                Style::Terminal(ansi) => self.tag(format_args!(r#"<span class="{ansi}">"#)),
            }
            self.text[start..stop].render_to(&mut self.html);
            if self.style != Style::Plain {
                self.html.push_str("</span>");
            }
            start = stop;
        }
    }
}
