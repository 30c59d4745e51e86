//! Numbers as spreadsheets and accountants write them, with all of their digits.

use super::options::DecimalMark;

const THOUSANDS_MARKS: [char; 7] = [',', '.', '\'', '’', '\u{a0}', '\u{202f}', ' '];
const SHORTEST_TELEPHONE: usize = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Number {
    pub nearest: f64,
    /// The significant digits, without zeros at either end. The value is these times 10 to the `exponent`.
    pub digits: String,
    pub exponent: i64,
    /// The number of decimal places as written; `None` if the text has neither a decimal mark nor an exponent.
    pub places: Option<i64>,
    /// The text has a leading zero, a telephone's `+`, or more digits than a count would have.
    pub is_identifier: bool,
}

impl Number {
    /// The number times 10 to the `scale`, if that is whole.
    pub fn unscaled(&self, scale: i8) -> Option<i128> {
        let digits = if self.digits.is_empty() && self.nearest == 0.0 { 0 } else { self.digits.parse().ok()? };
        let size = 10_i128.checked_pow((self.exponent + i64::from(scale)).try_into().ok()?)?.checked_mul(digits)?;
        Some(if self.nearest.is_sign_negative() { -size } else { size })
    }

    /// Whether a float that is shown as `scientific` has the same digits.
    pub fn is_shown_as(&self, scientific: String) -> bool {
        let shown: String = scientific.chars().take_while(|&c| c != 'e').filter(char::is_ascii_digit).collect();
        shown.trim_matches('0') == self.digits
    }
}

pub(super) fn parse(text: &str, mark: DecimalMark) -> Option<Number> {
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    let negated = text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')).or_else(in_brackets);
    let (sign, unsigned) = negated.map_or(("", text.strip_prefix('+').unwrap_or(text)), |unsigned| ("-", unsigned));
    if ["inf", "infinity", "nan"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) {
        let nearest = format!("{sign}{unsigned}").parse().ok()?;
        return Some(Number { nearest, places: Some(0), ..Number::default() });
    }
    let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = match mantissa.split_once(if mark == DecimalMark::Point { '.' } else { ',' }) {
        Some((whole, fraction)) => (without_thousands_marks(whole)?, Some(fraction).filter(|it| is_digits(it))?),
        // Without a fraction, digits between plain spaces are as likely a telephone number.
        None => (without_thousands_marks(mantissa).filter(|_| !mantissa.contains(' '))?, ""),
    };
    let nearest = format!("{sign}{whole}.{fraction}e{power}").parse().ok().filter(|real: &f64| real.is_finite())?;
    let (all, places) = (format!("{whole}{fraction}"), fraction.len() as i64 - i64::from(power.parse::<i32>().ok()?));
    let (digits, zeros) = (all.trim_matches('0').to_owned(), all.len() - all.trim_end_matches('0').len());
    let exponent = if digits.is_empty() { 0 } else { zeros as i64 - places };
    let places = (!fraction.is_empty() || mantissa != unsigned).then_some(places);
    let is_telephone = text.starts_with('+') && unsigned.len() >= SHORTEST_TELEPHONE;
    let is_long = is_digits(unsigned) && (is_telephone || format!("{sign}{whole}").parse::<i64>().is_err());
    let is_identifier = is_long || (whole.len() > 1 && whole.starts_with('0'));
    Some(Number { nearest, digits, exponent, places, is_identifier })
}

fn without_thousands_marks(text: &str) -> Option<String> {
    let mark = THOUSANDS_MARKS.into_iter().find(|&mark| text.contains(mark));
    let groups: Vec<&str> = text.split(mark.as_slice()).collect();
    let [first, middle @ .., last] = &groups[..] else {
        return (text.is_empty() || is_digits(text)).then(|| text.into());
    };
    let in_groups_of = |digits| first.len() <= digits && middle.iter().all(|group| group.len() == digits);
    // India writes 1,23,456.
    let is_grouped = last.len() == 3 && (in_groups_of(3) || mark == Some(',') && in_groups_of(2));
    let is_other = first.starts_with('0') || text.parse::<std::net::Ipv4Addr>().is_ok();
    (is_grouped && groups.iter().all(|group| is_digits(group)) && !is_other).then(|| groups.concat())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::DecimalMark::{Comma, Point};
    use super::*;
    use crate::import::tests::seeded;

    #[test]
    fn a_number_is_read_in_each_of_its_spellings() {
        for (text, mark, expected) in [
            ("1,234.5", Point, 1234.5),
            ("1.234,5", Comma, 1234.5),
            ("1 234,5", Comma, 1234.5),
            ("1'234", Point, 1234.0),
            ("1,23,456", Point, 123_456.0),
            ("1.2e3", Point, 1200.0),
            ("5-", Point, -5.0),
            ("(5)", Point, -5.0),
            ("−.75", Point, -0.75),
            ("-inf", Point, f64::NEG_INFINITY),
        ] {
            assert_eq!(parse(text, mark).map(|it| it.nearest), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_only_resembles_a_number_is_not_one() {
        for text in ["", "-", "1,5", "12,34", "0,123", "1.", "1-684", "555 123 456", "1e400"] {
            assert_eq!(parse(text, Point), None, "{text}");
        }
        assert_eq!(parse("192.168.100.200", Comma), None);
    }

    #[test]
    fn a_leading_zero_a_plus_or_too_many_digits_make_an_identifier() {
        let is_identifier = |text| parse(text, Point).unwrap().is_identifier;
        assert_eq!(["01234", "+4930123456", "9223372036854775808"].map(is_identifier), [true; 3]);
        assert_eq!(["0", "0.5", "+49", "9223372036854775807"].map(is_identifier), [false; 4]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_digit_is_kept_with_either_mark(whole in 1..i64::MAX, cents in 1..100_i128) {
            for (mark, sign) in [(Point, '.'), (Comma, ',')] {
                let number = parse(&format!("-{whole}{sign}{cents:02}"), mark).unwrap();
                prop_assert_eq!(number.unscaled(2), Some(-(i128::from(whole) * 100 + cents)));
                prop_assert_eq!(number.unscaled(0), None);
            }
        }
    }
}
