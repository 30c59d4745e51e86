//! Syntax highlighting, Markdown, terminal colours and diffs: turns a paste's text into HTML.

pub mod diff;
mod highlighter;
mod markdown;
mod markup;
mod screen;
mod style;
mod syntax;
mod terminal;
mod text;

pub use self::highlighter::{Highlighted, Highlighter};
pub use self::markup::MAX_NUMBERED_LINES;
pub use self::syntax::{grammar_licences, is_language, usual_extension};
pub use self::text::{Encoding, Text};
