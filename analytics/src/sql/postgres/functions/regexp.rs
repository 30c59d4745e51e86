//! Regular expressions and `SIMILAR TO` in PostgreSQL's syntax. DataFusion hands both to Rust's library as they are.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use regex::{Captures, Regex};
use regex_automata::{Anchored, Input, MatchKind, meta};

use crate::sql::postgres::cast::Cast;
use crate::sql::postgres::kernel::{binary, ternary, unary};
use crate::sql::postgres::typed::Typed;

/// `~`, or `~*` with the flag `i`.
pub fn matches(text: Typed, pattern: Typed, flags: &str) -> Result<Typed> {
    let mut last = RegexCache::default();
    let arguments = [text.text()?, translated(pattern, flags)?];
    Ok(binary("~", arguments, DataType::Boolean, move |text: &str, pattern: &str| {
        Ok(last.get(pattern)?.regex.is_match(text))
    }))
}

pub fn similar_to(text: Typed, pattern: Typed, escape: char) -> Result<Typed> {
    let to_regex = move |pattern: &str| Ok(similar_as_regex(pattern, escape));
    matches(text, unary(format!("similar_escape {escape}"), pattern.text()?, DataType::Utf8, to_regex), "")
}

pub fn replace(text: Typed, pattern: Typed, replacement: Typed, flags: &str) -> Result<Typed> {
    let (is_global, mut last) = (flags.contains('g'), RegexCache::default());
    let replacement =
        unary("replacement", replacement.text()?, DataType::Utf8, |it: &str| Ok(translate_replacement(it)));
    let arguments = [text.text()?, translated(pattern, &flags.replace('g', ""))?, replacement];
    let name = if is_global { "regexp_replace all" } else { "regexp_replace" };
    Ok(ternary(name, arguments, DataType::Utf8, move |text: &str, pattern: &str, with: &str| {
        let (pattern, mut replaced) = (last.get(pattern)?, String::new());
        let (mut copied, mut from) = (0, Some(0));
        while let Some(groups) = from.map(|from| pattern.find(text, from)).transpose()?.flatten() {
            let whole = groups.get_match();
            replaced += &text[copied..whole.start()];
            groups.expand(with, &mut replaced);
            copied = whole.end();
            // The next search starts where this match ended, or one character later if the match was empty.
            let step = if whole.is_empty() { text[copied..].chars().next().map(char::len_utf8) } else { Some(0) };
            from = step.map(|step| copied + step).filter(|_| is_global);
        }
        Ok(replaced + &text[copied..])
    }))
}

/// `regexp_match`: each group, or the whole match if there are none. DataFusion omits the groups that did not match.
pub fn groups(text: Typed, pattern: Typed, flags: &str) -> Result<Typed> {
    let (arguments, mut last) = ([text.text()?, translated(pattern, flags)?], RegexCache::default());
    Ok(binary("regexp_match", arguments, DataType::new_list(DataType::Utf8, true), move |text: &str, pattern: &str| {
        let texts = |groups: Captures| {
            let wanted = groups.iter().skip(usize::from(groups.len() > 1));
            wanted.map(|group| group.map(|group| group.as_str().to_owned())).collect::<Vec<_>>()
        };
        Ok(last.get(pattern)?.find(text, 0)?.map(texts))
    }))
}

/// A pattern of `LIKE … ESCAPE`, for DataFusion's `LIKE`, which has only the backslash.
pub fn escaped_by_backslash(pattern: Typed, escape: char) -> Result<Typed> {
    Ok(unary(format!("like_escape {escape}"), pattern.text()?, DataType::Utf8, move |pattern: &str| {
        let (mut changed, mut characters) = (String::new(), pattern.chars());
        while let Some(character) = characters.next() {
            let literal =
                if character == escape { characters.next() } else { Some(character).filter(|it| *it == '\\') };
            changed.extend(literal.map(|_| '\\').into_iter().chain([literal.unwrap_or(character)]));
        }
        Ok(changed)
    }))
}

/// The same pattern in Rust's syntax, with its flags inside it.
pub fn translated(pattern: Typed, flags: &str) -> Result<Typed> {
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
            // Inside brackets, Rust's syntax uses these characters for nested classes and set operations.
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

/// Holds the last pattern, since a pattern is nearly always the same in every row.
#[derive(Clone, Default)]
struct RegexCache(Option<Pattern>);

impl RegexCache {
    fn get(&mut self, source: &str) -> Result<&Pattern> {
        let known = self.0.take().filter(|pattern| pattern.regex.as_str() == source);
        Ok(self.0.insert(known.map_or_else(|| Pattern::new(source), Ok)?))
    }
}

#[derive(Clone)]
struct Pattern {
    regex: Regex,
    /// Finds the longest match, which is PostgreSQL's choice. Rust's library takes the first alternative that fits.
    longest: Option<meta::Regex>,
}

impl Pattern {
    fn new(source: &str) -> Result<Self> {
        let regex =
            Regex::new(source).map_err(|error| exec_datafusion_err!("the pattern is not supported: {error}"))?;
        let has_choices = source.contains('|') || source.contains(")?") || source.contains(")*");
        let wants_shortest = ["*?", "+?", "??", "}?"].iter().any(|lazy| source.contains(lazy));
        let longest =
            || meta::Builder::new().configure(meta::Config::new().match_kind(MatchKind::All)).build(source).ok();
        Ok(Self { regex, longest: (has_choices && !wants_shortest).then(longest).flatten() })
    }

    fn find<'a>(&self, text: &'a str, from: usize) -> Result<Option<Captures<'a>>> {
        let Some(groups) = self.regex.captures_at(text, from) else { return Ok(None) };
        let (whole, input) = (groups.get_match(), Input::new(text).anchored(Anchored::Yes));
        match self.longest.as_ref().and_then(|longest| longest.find(input.range(whole.start()..))) {
            Some(longest) if longest.end() > whole.end() => exec_err!(
                "the pattern fits both '{}' and '{}': put its longer alternative first",
                whole.as_str(),
                &text[longest.range()]
            ),
            _ => Ok(Some(groups)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sql::postgres::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_escaped_character_in_similar_to_is_itself(text in "[%_.*+?|(){}^$<>&~#\\[\\]\\\\-]{1,8}") {
            let pattern: String = text.chars().flat_map(|it| ['#', it]).collect();
            let regex = Regex::new(&translate(&similar_as_regex(&pattern, '#')).unwrap()).unwrap();
            prop_assert!(regex.is_match(&text) && !regex.is_match(&text.repeat(2)));
        }
    }
}
