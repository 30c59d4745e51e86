//! How each stretch of a text is styled: as a token of source code, or by a terminal's ANSI escape codes.

use std::fmt;

/// More elements than this make a browser crawl.
pub const MAX_RUNS: usize = 100_000;

/// The text from `start` to the next run's start.
#[derive(Debug, Clone, Copy)]
pub struct StyleRun {
    pub start: usize,
    pub style: Style,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Token(Token),
    Terminal(AnsiStyle),
}

/// Changes the style from `start` on.
pub fn set_style(runs: &mut Vec<StyleRun>, start: usize, style: Style) {
    runs.pop_if(|last| last.start == start);
    if runs.last().map_or(Style::Plain, |last| last.style) != style {
        runs.push(StyleRun { start, style });
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Comment,
    Text,
    Constant,
    Keyword,
    Function,
    Type,
    Name,
    Heading,
    Added,
    Removed,
}

impl Token {
    pub fn class(self) -> &'static str {
        ["cmt", "str", "num", "kw", "fn", "ty", "name", "head", "ins", "del"][self as usize]
    }
}

/// Colours are the terminal's basic sixteen, which the style sheet makes legible on light and on dark.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AnsiStyle {
    foreground: Option<u8>,
    background: Option<u8>,
    bold: bool,
    faint: bool,
    italic: bool,
    underline: bool,
}

impl fmt::Display for AnsiStyle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("pen")?;
        self.foreground.iter().try_for_each(|colour| write!(f, " fg{colour}"))?;
        self.background.iter().try_for_each(|colour| write!(f, " bg{colour}"))?;
        let effects = [(self.bold, "bold"), (self.faint, "faint"), (self.italic, "italic"), (self.underline, "under")];
        effects.iter().filter(|(is_on, _)| *is_on).try_for_each(|(_, class)| write!(f, " {class}"))
    }
}

impl AnsiStyle {
    pub fn apply(&mut self, code: u16, extended_colour: impl FnOnce() -> Option<u8>) {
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
pub fn read_colour(mut numbers: impl Iterator<Item = u16>) -> Option<u8> {
    let mut next = || numbers.next().and_then(|number| u8::try_from(number).ok());
    let channels = match (next()?, next()?) {
        (5, basic @ 0..16) => return Some(basic),
        (5, cube @ 16..232) => [36, 6, 1].map(|weight| (cube - 16) / weight % 6 * 51),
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
