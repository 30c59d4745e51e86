//! Numbers as spreadsheets and accountants write them.

use super::DecimalMark;

const THOUSANDS_MARKS: [char; 6] = [',', '.', '\'', '’', '\u{a0}', '\u{202f}'];
/// A double holds every whole number up to this.
const EXACT_UP_TO: i64 = 1 << 53;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Number {
    Whole(i64),
    Real(f64),
}

impl Number {
    pub fn whole(self) -> Option<i64> {
        match self {
            Self::Whole(whole) => Some(whole),
            Self::Real(real) => (real.fract() == 0.0 && real.abs() <= EXACT_UP_TO as f64).then_some(real as i64),
        }
    }

    pub fn real(self) -> Option<f64> {
        match self {
            Self::Whole(whole) => (-EXACT_UP_TO..=EXACT_UP_TO).contains(&whole).then_some(whole as f64),
            Self::Real(real) => Some(real),
        }
    }
}

/// Digits that as a number would lose something: a leading zero, a telephone's `+`, or their length.
pub(super) fn is_identifier(text: &str) -> bool {
    const SHORTEST_TELEPHONE: usize = 8;
    let is_telephone = text.strip_prefix('+').is_some_and(|rest| rest.len() >= SHORTEST_TELEPHONE && is_digits(rest));
    let is_padded = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) && text.parse::<f64>().is_ok();
    is_telephone || is_padded || (is_digits(text) && text.parse::<i64>().is_err())
}

pub(super) fn parse(text: &str, mark: DecimalMark) -> Option<Number> {
    let (sign, unsigned) = split_sign(text);
    if ["inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) {
        return format!("{sign}inf").parse().ok().map(Number::Real);
    }
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let mark = if mark == DecimalMark::Point { '.' } else { ',' };
    let (whole, fraction) = digits.split_once(mark).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    // Without a fraction, digits between plain spaces are as likely a telephone number.
    let whole = if fraction.is_some() { &whole.replace(' ', "\u{a0}") } else { whole };
    let whole = if whole.is_empty() { String::new() } else { without_thousands_marks(whole)? };
    match fraction {
        None if exponent.is_empty() => format!("{sign}{whole}").parse().ok().map(Number::Whole),
        Some(fraction) if !is_digits(fraction) => None,
        _ => {
            let real: f64 = format!("{sign}{whole}.{}{exponent}", fraction.unwrap_or_default()).parse().ok()?;
            real.is_finite().then_some(Number::Real(real))
        }
    }
}

fn split_sign(text: &str) -> (&str, &str) {
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    match text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')).or_else(in_brackets) {
        Some(unsigned) => ("-", unsigned),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    }
}

fn without_thousands_marks(text: &str) -> Option<String> {
    if is_digits(text) {
        return Some(text.to_owned());
    }
    let mark = THOUSANDS_MARKS.into_iter().find(|&mark| text.contains(mark))?;
    let groups: Vec<&str> = text.split(mark).collect();
    let (first, rest) = groups.split_first()?;
    let (last, middle) = rest.split_last()?;
    let in_groups_of = |digits| first.len() <= digits && middle.iter().all(|group| group.len() == digits);
    // India writes 1,23,456.
    let is_grouped = !first.starts_with('0') && last.len() == 3 && (in_groups_of(3) || mark == ',' && in_groups_of(2));
    let is_address = text.parse::<std::net::Ipv4Addr>().is_ok();
    (is_grouped && groups.iter().all(|group| is_digits(group)) && !is_address).then(|| groups.concat())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
