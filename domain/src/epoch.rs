//! Reads a number of seconds, or of their parts, since 1970 as microseconds.

use std::ops::Range;

/// September 2001 to 2191. A number outside it may well be a duration, or `20310517093000`.
pub const PLAUSIBLE_MICROS: Range<i64> = 1_000_000_000_000_000..7_000_000_000_000_000;
/// Smaller epoch numbers are seconds. The threshold is the year 5138 as seconds, and 1973 as milliseconds.
const MILLISECONDS_FROM: f64 = 1e11;

/// The number's size gives its unit. Whole numbers are exact, and fractions are right to the microsecond until the
/// 23rd century.
pub fn from_epoch(text: &str) -> Option<i64> {
    let number: f64 = text.parse().ok()?;
    let whole = text.parse().unwrap_or(number as i64);
    // As microseconds, then as nanoseconds.
    if let Some(micros) = [whole, whole / 1000].into_iter().find(|micros| PLAUSIBLE_MICROS.contains(micros)) {
        return Some(micros);
    }
    let micros_each: i32 = if number.abs() < MILLISECONDS_FROM { 1_000_000 } else { 1_000 };
    let fraction = (number.fract() * f64::from(micros_each)).round() as i64;
    Some(whole.saturating_mul(micros_each.into()).saturating_add(fraction))
}
