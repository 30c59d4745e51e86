//! An upload's options, wherever they are given: in the query, as parts of a form, or as members of JSON.

use percent_encoding::percent_decode_str;
use spillway_domain::time::Expiry;
use spillway_domain::{Visibility, paste};

use crate::problem::{Problem, quote};

pub const NAMES: [&str; 5] = ["expires", "title", "syntax", "visibility", "burn"];

#[derive(Default)]
pub struct Options {
    pub expires: Option<Expiry>,
    pub title: Option<String>,
    pub syntax: Option<String>,
    pub visibility: Visibility,
    pub burn: bool,
    given: [bool; NAMES.len()],
}

impl Options {
    pub fn from_query(query: &str) -> Result<Self, Problem> {
        let mut options = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            // A query's `+` is a space, but people type `c++` and `09:30:00+02:00` as they are.
            let is_literal = name == "syntax" || (name == "expires" && value.contains(':'));
            let value = if is_literal { value.to_owned() } else { value.replace('+', " ") };
            options
                .set(&percent_decode_str(name).decode_utf8_lossy(), &percent_decode_str(&value).collect::<Vec<_>>())?;
        }
        Ok(options)
    }

    /// An empty title or syntax is none. Any other empty value is refused: `expires=$UNSET` must not mean for ever.
    pub fn set(&mut self, name: &str, value: &[u8]) -> Result<(), Problem> {
        let place = NAMES.iter().position(|known| *known == name).ok_or_else(|| unknown(name))?;
        if std::mem::replace(&mut self.given[place], true) {
            return Err(Problem::invalid(format!("the option `{name}` is given twice")));
        }
        let value = str::from_utf8(value).map_err(|_| Problem::invalid(format!("the option `{name}` is not UTF-8")))?;
        let unless_empty = |()| (!value.is_empty()).then(|| value.to_owned());
        match (name, value) {
            ("expires", _) => self.expires = Some(value.parse()?),
            ("title", _) => self.title = paste::check_title(value).map(unless_empty)?,
            ("syntax", _) => self.syntax = paste::check_syntax(value).map(unless_empty)?,
            ("visibility", _) => self.visibility = paste::parse_visibility(value)?,
            ("burn", "true" | "1") => self.burn = true,
            ("burn", "false" | "0") => self.burn = false,
            _ => return Err(Problem::invalid("`burn` is `true`, `1`, `false` or `0`")),
        }
        Ok(())
    }
}

pub fn unknown(name: &str) -> Problem {
    Problem::invalid(format!("unknown option {}: the options are `{}`", quote(name), NAMES.join("`, `")))
}
