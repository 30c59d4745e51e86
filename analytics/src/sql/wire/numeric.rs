//! The binary form of `numeric`: a count, a weight, a sign and a scale, and then digits in base 10,000.

use std::fmt::Write;

const NEGATIVE: u16 = 0x4000;

/// `text` is digits, perhaps with a sign and a point.
pub fn encode(text: &str) -> Vec<u8> {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let (whole_groups, fraction_groups) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let padded = format!("{whole:0>0$}{fraction:0<1$}", 4 * whole_groups, 4 * fraction_groups);
    let value = |group: &[u8]| group.iter().fold(0, |value, digit| value * 10 + u16::from(digit - b'0'));
    let groups: Vec<u16> = padded.as_bytes().chunks(4).map(value).collect();
    let first = groups.iter().position(|&group| group != 0).unwrap_or(0);
    let groups = &groups[first..groups.iter().rposition(|&group| group != 0).map_or(0, |last| last + 1)];
    let weight = (whole_groups as i16 - 1 - first as i16).cast_unsigned();
    let header = [groups.len() as u16, weight, if text.starts_with('-') { NEGATIVE } else { 0 }, fraction.len() as u16];
    header.iter().chain(groups).flat_map(|word| word.to_be_bytes()).collect()
}

/// `None` also for NaN and the infinities, which no column holds.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (words, []) = bytes.as_chunks() else { return None };
    let words: Vec<u16> = words.iter().map(|word| u16::from_be_bytes(*word)).collect();
    let (&[count, weight, sign @ (0 | NEGATIVE), scale], groups) = words.split_first_chunk()? else { return None };
    (groups.len() == usize::from(count) && groups.iter().all(|&group| group < 10_000)).then_some(())?;
    let weight = i32::from(weight.cast_signed());
    let group = |power: i32| usize::try_from(weight - power).ok().and_then(|place| groups.get(place)).unwrap_or(&0);
    let mut text = format!("{}{}", if sign == NEGATIVE { "-" } else { "" }, group(weight.max(0)));
    (0..weight).rev().try_for_each(|power| write!(text, "{:04}", group(power))).ok()?;
    let end = text.len() + if scale == 0 { 0 } else { 1 + usize::from(scale) };
    text.push('.');
    (1..=i32::from(scale.div_ceil(4))).try_for_each(|power| write!(text, "{:04}", group(-power))).ok()?;
    text.truncate(end);
    Some(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sql::postgres::values::decimal::Decimal;

    #[test]
    fn a_number_has_the_bytes_that_postgresql_sends() {
        assert_eq!(encode("-12345.60"), [0, 3, 0, 1, 0x40, 0, 0, 2, 0, 1, 0x09, 0x29, 0x17, 0x70]);
        assert_eq!(encode("0.00001"), [0, 1, 0xff, 0xfe, 0, 0, 0, 5, 0x03, 0xe8]);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn a_number_is_decoded_as_it_was_encoded(units: i128, shift in 0..128_u32, scale in 0..=38_i8) {
            let text = Decimal::new(units >> shift, scale).to_string();
            prop_assert_eq!(decode(&encode(&text)), Some(text));
        }
    }
}
