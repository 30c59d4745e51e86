//! Syntax highlighting, Markdown and terminal colours: turns a paste's text into HTML.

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
pub use self::syntax::{grammar_licences, is_language};
pub use self::text::{Encoding, Text};
