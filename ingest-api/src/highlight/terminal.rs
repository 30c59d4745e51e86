//! Output captured from a terminal: its colours become runs, and its other escape sequences are left out.

use std::borrow::Cow;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use super::style::{AnsiStyle, MAX_RUNS, Style, StyleRun, read_colour, set_style};

/// Source code never counts as terminal output: an escape sequence could then hide a command from its reader.
pub fn is_captured(text: &[u8], hint: Option<&str>) -> bool {
    const NO_LANGUAGES: [&str; 6] = ["txt", "text", "log", "out", "console", "ansi"];
    let is_no_language = |name: &str| NO_LANGUAGES.iter().any(|known| known.eq_ignore_ascii_case(name));
    let ending = hint.and_then(|hint| hint.rsplit('.').next());
    let has_escapes = text.contains(&0x1b) && text.windows(2).any(|pair| pair == b"\x1b[");
    has_escapes && ending.is_none_or(is_no_language) && !text.starts_with(b"#!")
}

pub(super) fn interpret(captured: &str) -> (Cow<'static, str>, Cow<'static, [StyleRun]>) {
    let mut screen = Screen::default();
    for (number, line) in captured.split('\n').enumerate() {
        screen.text.extend((number > 0).then_some('\n'));
        // A new parser for each line, so that a sequence which never ends swallows no other.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        line.bytes().for_each(|byte| parser.advance(&mut screen, byte));
    }
    (screen.text.into(), screen.runs.into())
}

#[derive(Default)]
struct Screen {
    text: String,
    runs: Vec<StyleRun>,
    ansi: AnsiStyle,
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        self.text.push(character);
    }

    fn execute(&mut self, control: u8) {
        if matches!(control, b'\r' | b'\t') {
            self.text.push(control.into());
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], is_overlong: bool, action: u8) {
        if action != b'm' || is_overlong || !intermediates.is_empty() {
            return;
        }
        let mut groups = parameters.iter();
        while let Some([code, joined @ ..]) = groups.next() {
            // A colour's numbers follow its code either after colons or as parameters of their own.
            self.ansi.apply(*code, || match joined {
                [] => read_colour(groups.by_ref().flatten().copied()),
                [2, _colour_space, red, green, blue] => read_colour([2, *red, *green, *blue].into_iter()),
                _ => read_colour(joined.iter().copied()),
            });
        }
        let is_plain = self.ansi == AnsiStyle::default() || self.runs.len() >= MAX_RUNS;
        set_style(&mut self.runs, self.text.len(), if is_plain { Style::Plain } else { Style::Terminal(self.ansi) });
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn colours_become_runs_and_a_sequence_that_never_ends_hides_no_later_line() {
        let (text, runs) = interpret("a\x1b[1;31mb\x1b[0mc\x1b]0;title\nd");
        assert_eq!(text, "abc\nd");
        let [StyleRun { start: 1, style: Style::Terminal(red) }, StyleRun { start: 2, style: Style::Plain }] = runs[..]
        else {
            panic!("{runs:?}")
        };
        assert_eq!(red.to_string(), "pen fg1 bold");
    }
}
