//! Regular expressions and `SIMILAR TO` in PostgreSQL's syntax. DataFusion hands both to Rust's library as they are.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use regex::Regex;

use super::kernel::{binary, ternary, unary};
use super::typed::Typed;

/// `~`, or `~*` with the flag `i`.
pub(super) fn matches(text: Typed, pattern: Typed, flags: &str) -> Result<Typed> {
    let mut last = LastRegex::default();
    let arguments = [text.text()?, translated(pattern, flags)?];
    Ok(binary("~", arguments, DataType::Boolean, move |text: &str, pattern: &str| {
        Ok(last.get(pattern)?.is_match(text))
    }))
}

pub(super) fn similar_to(text: Typed, pattern: Typed, escape: char) -> Result<Typed> {
    let to_regex = move |pattern: &str| Ok(similar_as_regex(pattern, escape));
    matches(text, unary(format!("similar_escape {escape}"), pattern.text()?, DataType::Utf8, to_regex), "")
}

pub(super) fn replace(text: Typed, pattern: Typed, replacement: Typed, flags: &str) -> Result<Typed> {
    let (limit, mut last) = (usize::from(!flags.contains('g')), LastRegex::default());
    let replacement =
        unary("replacement", replacement.text()?, DataType::Utf8, |it: &str| Ok(translate_replacement(it)));
    let arguments = [text.text()?, translated(pattern, &flags.replace('g', ""))?, replacement];
    Ok(ternary(
        format!("regexp_replace {limit}"),
        arguments,
        DataType::Utf8,
        move |text: &str, pattern: &str, with: &str| Ok(last.get(pattern)?.replacen(text, limit, with).into_owned()),
    ))
}

/// The same pattern in Rust's syntax, with its flags inside it.
pub(super) fn translated(pattern: Typed, flags: &str) -> Result<Typed> {
    let (mut ignores_case, mut by_line) = (false, false);
    for flag in flags.chars() {
        match flag {
            'i' | 'c' => ignores_case = flag == 'i',
            'n' | 'm' | 's' => by_line = flag != 's',
            _ => return plan_err!("the flag '{flag}' is not supported here: use i, n, or g in regexp_replace"),
        }
    }
    let modes = format!("(?{}{})", if by_line { "m" } else { "s" }, if ignores_case { "i" } else { "" });
    let name = format!("pattern {modes}");
    Ok(unary(name, pattern.text()?, DataType::Utf8, move |pattern: &str| Ok(modes.clone() + &translate(pattern)?)))
}

fn translate(pattern: &str) -> Result<String> {
    let (mut regex, mut characters, mut in_brackets) = (String::new(), pattern.chars().peekable(), false);
    while let Some(character) = characters.next() {
        match (character, in_brackets) {
            ('\\', _) => match characters.next() {
                Some('b' | 'B') => {
                    return exec_err!(r"in PostgreSQL's patterns \b is a backspace: for a word's edge, write \y");
                }
                Some('y') => regex += r"\b",
                Some('Y') => regex += r"\B",
                Some('m') => regex += r"\b{start}",
                Some('M') => regex += r"\b{end}",
                Some('Z') => regex += r"\z",
                Some(letter) if letter.is_ascii_alphanumeric() => regex.extend(['\\', letter]),
                Some(literal) => regex += &regex::escape(&literal.to_string()),
                None => return exec_err!("the pattern '{pattern}' ends with a backslash"),
            },
            ('[', false) => {
                in_brackets = true;
                regex.extend(['['].into_iter().chain(characters.next_if_eq(&'^')));
                regex += characters.next_if_eq(&']').map_or("", |_| r"\]");
            }
            ('[', true) if characters.next_if_eq(&':').is_some() => {
                let class: String = characters.by_ref().take_while(|&it| it != ']').collect();
                regex += &unicode_class(class.trim_end_matches(':'));
            }
            // In Rust's brackets these make sets of sets.
            ('[' | '&' | '~', true) => regex.extend(['\\', character]),
            _ => {
                in_brackets &= character != ']';
                regex.push(character);
            }
        }
    }
    Ok(regex)
}

/// Rust's `[:alpha:]` has only ASCII.
fn unicode_class(name: &str) -> String {
    match name {
        "alpha" => r"\p{Alphabetic}".into(),
        "alnum" => r"\p{Alphabetic}0-9".into(),
        "lower" => r"\p{Lowercase}".into(),
        "upper" => r"\p{Uppercase}".into(),
        _ => format!("[:{name}:]"),
    }
}

fn translate_replacement(replacement: &str) -> String {
    let (mut translated, mut characters) = (String::new(), replacement.chars().peekable());
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|&next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\'));
        match (character, escaped) {
            (_, Some('&')) => translated += "${0}",
            (_, Some(group @ '1'..='9')) => translated += &format!("${{{group}}}"),
            ('$', _) => translated += "$$",
            _ => translated.push(character),
        }
    }
    translated
}

fn similar_as_regex(pattern: &str, escape: char) -> String {
    let (mut regex, mut characters, mut in_brackets) = (String::new(), pattern.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => regex.extend(characters.next().into_iter().flat_map(|next| ['\\', next])),
            '\\' => regex += r"\\",
            '%' if !in_brackets => regex += ".*",
            '_' if !in_brackets => regex.push('.'),
            '.' | '^' | '$' if !in_brackets => regex.extend(['\\', character]),
            _ => {
                in_brackets = character == '[' || (in_brackets && character != ']');
                regex.push(character);
            }
        }
    }
    format!("^(?:{regex})$")
}

/// A pattern is nearly always the same in every row.
#[derive(Clone, Default)]
struct LastRegex(Option<Regex>);

impl LastRegex {
    fn get(&mut self, pattern: &str) -> Result<&Regex> {
        let known = self.0.take().filter(|regex| regex.as_str() == pattern);
        let regex = known.map_or_else(|| Regex::new(pattern), Ok);
        Ok(self.0.insert(regex.map_err(|error| exec_datafusion_err!("the pattern is not supported: {error}"))?))
    }
}
