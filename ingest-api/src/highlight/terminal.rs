//! Output captured from a terminal: tells it from other text, and plays its control characters out on a screen.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use super::screen::{MAX_COLUMNS, Screen};
use super::style::{StyleRun, read_colour};
use super::syntax;
use super::text::without_byte_order_mark;

const BACKSPACE: u8 = 0x08;
const ESCAPE: u8 = 0x1b;
const NAMES_OF_OUTPUT: [&str; 4] = ["log", "out", "console", "ansi"];
const NAMES_OF_PLAIN_TEXT: [&str; 2] = ["txt", "text"];

/// A quick test that most texts fail. One that fails it is not terminal output, and has no carriage return.
pub fn has_controls(text: &[u8]) -> bool {
    [b'\r', BACKSPACE, ESCAPE].iter().any(|control| text.contains(control))
}

/// Source code never counts as terminal output: a control character could then hide a command from its reader.
pub fn is_captured(text: &str, hint: Option<&str>) -> bool {
    let ending = hint.and_then(|hint| hint.rsplit('.').next()).unwrap_or_default();
    let is_among = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(ending));
    let is_output = is_among(&NAMES_OF_OUTPUT);
    let is_code = || {
        let has_language = !is_output && !is_among(&NAMES_OF_PLAIN_TEXT) && hint.is_some_and(syntax::is_language);
        has_language || without_byte_order_mark(text).starts_with("#!")
    };
    (text.contains("\x1b[") || text.contains(char::from(BACKSPACE)) || has_redrawn_line(text, is_output)) && !is_code()
}

/// A carriage return by itself may also end a line, and to take it for a redraw would hide that line. So there must
/// be a further sign: the text's name, a line that begins with one, or a percentage on both sides of one.
fn has_redrawn_line(text: &str, is_named_as_output: bool) -> bool {
    let has_line_feeds = text.contains('\n');
    text.lines().any(|line| {
        let frames = line.split('\r').filter(|frame| !frame.is_empty());
        let is_expected = has_line_feeds && (is_named_as_output || line.starts_with('\r'));
        frames.clone().zip(frames.skip(1)).any(|(old, new)| is_expected || (old.contains('%') && new.contains('%')))
    })
}

/// What is left on the screen, and its colours.
pub(super) fn interpret(captured: &str) -> (String, Vec<StyleRun>) {
    let mut terminal = Terminal(Screen::for_output_of(captured.len()));
    for (number, line) in captured.split('\n').enumerate() {
        if number > 0 {
            terminal.0.new_line();
        }
        // A new parser for each line, so that a sequence which never ends swallows no other.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        line.bytes().for_each(|byte| parser.advance(&mut terminal, byte));
    }
    terminal.0.finish()
}

struct Terminal(Screen);

impl Perform for Terminal {
    fn print(&mut self, character: char) {
        self.0.write(character);
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\t' => self.0.write('\t'),
            b'\r' => self.0.move_to_column(0),
            BACKSPACE => self.0.move_right(-1),
            _ => {}
        }
    }

    /// Clearing the whole screen is left out, so that what came before it can still be read.
    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], is_overlong: bool, action: u8) {
        if is_overlong || !intermediates.is_empty() {
            return;
        }
        let (screen, first) = (&mut self.0, parameters.iter().flatten().next().copied().unwrap_or(0));
        let count = usize::from(first.max(1));
        let steps = count.cast_signed();
        match (action, first) {
            (b'm', _) => self.set_style(parameters),
            (b'A', _) => screen.move_down(-steps),
            (b'B', _) => screen.move_down(steps),
            (b'C', _) => screen.move_right(steps),
            (b'D', _) => screen.move_right(-steps),
            (b'E' | b'F', _) => {
                screen.move_down(if action == b'E' { steps } else { -steps });
                screen.move_to_column(0);
            }
            (b'G', _) => screen.move_to_column(count - 1),
            (b'J', 0) => screen.erase_below(),
            (b'K', 0) => screen.erase_to_the_right(MAX_COLUMNS),
            (b'K', 1) => screen.erase_to_the_left(),
            (b'K', 2) => screen.erase_row(),
            (b'X', _) => screen.erase_to_the_right(count),
            (b'P', _) => screen.delete(count),
            (b'@', _) => screen.insert(count),
            _ => {}
        }
    }
}

impl Terminal {
    fn set_style(&mut self, parameters: &Params) {
        let mut groups = parameters.iter();
        while let Some([code, joined @ ..]) = groups.next() {
            // A colour's numbers follow its code either after colons or as parameters of their own.
            self.0.ansi.apply(*code, || match joined {
                [] => read_colour(groups.by_ref().flatten().copied()),
                [2, _colour_space, red, green, blue] => read_colour([2, *red, *green, *blue].into_iter()),
                _ => read_colour(joined.iter().copied()),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::highlight::screen::{MAX_ROWS, SPARE_CELLS_A_BYTE};
    use crate::highlight::style::Style;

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

    #[test]
    fn the_cursor_overwrites_erases_inserts_and_deletes() {
        for (captured, shown) in [
            ("gti\x08\x08\x08git", "git"),
            ("a\n\x08\x08b", "a\nb"),
            ("N\x08N_\x08é", "Né"),
            ("10%\r100%\r\ndone\r\r\n", "100%\ndone\n"),
            ("abcdef\rxy", "xycdef"),
            ("abcdef\rxy\x1b[K", "xy"),
            ("abcdef\x1b[3D\x1b[1K", "    ef"),
            ("abcdef\x1b[2K\x1b[Gx\x1b[2Cy", "x  y"),
            ("abcdef\x1b[2G\x1b[2X", "a  def"),
            ("gt x\x1b[3D\x1b[@i\x1b[C\x1b[P", "gitx"),
            ("a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2\n"),
            ("a\nb\nc\x1b[2Fx\x1b[Ey\x1b[9Bz", "x\ny\ncz"),
            ("a\nb\nc\x1b[F\x1b[Jd", "a\nd"),
            ("a\n\x1b[H\x1b[2Jb", "a\nb"),
        ] {
            assert_eq!(interpret(captured).0, shown, "{captured:?}");
        }
    }

    #[test]
    fn the_cursor_reaches_only_the_last_rows_and_a_long_line_stays_whole() {
        let shown = interpret(&format!("{}\x1b[999Ab", "a\n".repeat(MAX_ROWS + 4))).0;
        assert_eq!(shown.lines().position(|line| line == "b"), Some(5));
        let row = "a".repeat(MAX_COLUMNS);
        assert_eq!(interpret(&format!("{row}{row}xy\rz\n{row}\n")).0, format!("{row}{row}zy\n{row}\n"));
    }

    #[test]
    fn moving_far_makes_a_text_of_bounded_size_and_loses_nothing() {
        let captured = "\x1b[999Cx\n".repeat(1000);
        let shown = interpret(&captured).0;
        assert!(shown.len() <= MAX_COLUMNS + captured.len() * (SPARE_CELLS_A_BYTE + 1));
        assert_eq!(shown.matches('x').count(), 1000);
    }

    #[test]
    fn a_carriage_return_is_a_redraw_only_with_a_further_sign() {
        for (text, hint, expected) in [
            ("one\rtwo\r", None, false),
            ("\rone\rtwo\r", Some("a.log"), false),
            ("one\r\ntwo\rthree\n", None, false),
            ("5%\r\n6%\r\n", Some("a.log"), false),
            ("5%\r6%\n", Some("csv"), false),
            ("5%\r6%", None, true),
            ("\rone\rtwo\n", None, true),
            ("one\rtwo\n", Some("a.log"), true),
        ] {
            assert_eq!(is_captured(text, hint), expected, "{text:?} {hint:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(20), ..ProptestConfig::default() })]

        #[test]
        fn any_output_leaves_no_controls_and_its_runs_in_order(
            captured in "([aé\t\r\n\x08]|\x1b\\[(|1|2|31|998|65535)[A-GJKXP@m]){0,200}",
        ) {
            let (text, runs) = interpret(&captured);
            prop_assert!(!has_controls(text.as_bytes()));
            prop_assert!(runs.is_sorted_by_key(|run| run.start));
            prop_assert!(runs.iter().all(|run| text.is_char_boundary(run.start)));
        }
    }
}
