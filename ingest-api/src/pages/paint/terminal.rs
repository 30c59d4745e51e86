//! Output captured from a terminal: its colours become runs, and its other escape sequences are left out.

use std::borrow::Cow;
use std::fmt;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use super::{Ink, MAX_RUNS, Run, mark};

/// Colours are the terminal's basic sixteen, which the style sheet makes legible on light and on dark.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pen {
    foreground: Option<u8>,
    background: Option<u8>,
    bold: bool,
    faint: bool,
    italic: bool,
    underline: bool,
}

/// Its classes.
impl fmt::Display for Pen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("pen")?;
        self.foreground.iter().try_for_each(|colour| write!(f, " fg{colour}"))?;
        self.background.iter().try_for_each(|colour| write!(f, " bg{colour}"))?;
        let effects = [(self.bold, "bold"), (self.faint, "faint"), (self.italic, "italic"), (self.underline, "under")];
        effects.iter().filter(|(is_on, _)| *is_on).try_for_each(|(_, class)| write!(f, " {class}"))
    }
}

/// Not if it is said to be in a language: an escape sequence could then hide a command from whoever reads the page.
pub fn is_captured(text: &[u8], hint: Option<&str>) -> bool {
    const NO_LANGUAGES: [&str; 6] = ["txt", "text", "log", "out", "console", "ansi"];
    let is_no_language = |name: &str| NO_LANGUAGES.iter().any(|known| known.eq_ignore_ascii_case(name));
    let ending = hint.and_then(|hint| hint.rsplit('.').next());
    let has_escapes = text.contains(&0x1b) && text.windows(2).any(|pair| pair == b"\x1b[");
    has_escapes && ending.is_none_or(is_no_language) && !text.starts_with(b"#!")
}

pub(super) fn interpret(captured: &str) -> (Cow<'static, str>, Cow<'static, [Run]>) {
    let mut screen = Screen::default();
    for (number, line) in captured.split('\n').enumerate() {
        screen.text.extend((number > 0).then_some('\n'));
        // A new one for each line, so that a sequence which never ends swallows no other.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        line.bytes().for_each(|byte| parser.advance(&mut screen, byte));
    }
    (screen.text.into(), screen.runs.into())
}

#[derive(Default)]
struct Screen {
    text: String,
    runs: Vec<Run>,
    pen: Pen,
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
            self.pen.apply(*code, || match joined {
                [] => read_colour(groups.by_ref().flatten().copied()),
                [2, _colour_space, red, green, blue] => read_colour([2, *red, *green, *blue].into_iter()),
                _ => read_colour(joined.iter().copied()),
            });
        }
        let is_plain = self.pen == Pen::default() || self.runs.len() >= MAX_RUNS;
        mark(&mut self.runs, self.text.len(), if is_plain { Ink::Plain } else { Ink::Terminal(self.pen) });
    }
}

impl Pen {
    fn apply(&mut self, code: u16, extended_colour: impl FnOnce() -> Option<u8>) {
        let basic = (code % 10) as u8;
        match code {
            0 => *self = Self::default(),
            1 => self.bold = true,
            2 => self.faint = true,
            3 | 23 => self.italic = code == 3,
            4 | 24 => self.underline = code == 4,
            22 => (self.bold, self.faint) = (false, false),
            30..=37 => self.foreground = Some(basic),
            40..=47 => self.background = Some(basic),
            90..=97 => self.foreground = Some(basic + 8),
            100..=107 => self.background = Some(basic + 8),
            38 => self.foreground = extended_colour(),
            48 => self.background = extended_colour(),
            39 => self.foreground = None,
            49 => self.background = None,
            _ => {}
        }
    }
}

/// The basic colour nearest to `5;INDEX` or `2;RED;GREEN;BLUE`.
fn read_colour(mut numbers: impl Iterator<Item = u16>) -> Option<u8> {
    let mut next = || numbers.next().and_then(|number| u8::try_from(number).ok());
    let channels = match (next()?, next()?) {
        (5, basic @ 0..16) => return Some(basic),
        (5, cube @ 16..232) => [36, 6, 1].map(|place| (cube - 16) / place % 6 * 51),
        (5, grey) => [(grey - 232) * 10 + 8; 3],
        (2, red) => [red, next()?, next()?],
        _ => return None,
    };
    let (least, most) = (*channels.iter().min()?, *channels.iter().max()?);
    if most - least < 48 {
        // Black, dark grey, light grey and white.
        return Some([0, 8, 7, 15][usize::from(most / 64)]);
    }
    // A basic colour's number has one bit for each of red, green and blue.
    Some(channels.iter().rev().fold(0, |bits, &channel| bits << 1 | u8::from(channel > least.midpoint(most))))
}
