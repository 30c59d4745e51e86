//! Numbers, times and causes as people read them.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};
use spillway_domain::time;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const UNITS: [(u64, &str); 5] =
    [(365 * DAY, "year"), (30 * DAY, "month"), (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")];

/// `12,345`.
pub fn number(number: impl Into<i128>) -> String {
    let mut text = number.into().to_string();
    let sign = usize::from(text.starts_with('-'));
    (sign + 1..text.len()).rev().skip(2).step_by(3).for_each(|index| text.insert(index, ','));
    text
}

/// `1 line`, `2 lines`.
pub fn count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or_default();
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// To three figures: `0.25`, `87.5`, `12.3k`.
pub fn approx(value: f64) -> String {
    let scales = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, suffix) = scales.into_iter().find(|(scale, _)| value.abs() >= *scale).unwrap_or((1.0, ""));
    let scaled = value / scale;
    if scaled != 0.0 && !(1e-4..1e4).contains(&scaled.abs()) {
        return format!("{value:.1e}");
    }
    let decimals = 10_f64.powf((2.0 - scaled.abs().log10().floor()).clamp(0.0, 6.0));
    // Adding zero turns a negative zero into zero.
    format!("{}{suffix}", (scaled * decimals).round() / decimals + 0.0)
}

/// A duration in its largest unit, rounded: what is left of an hour after a moment is still `1 hour`.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (unit, name) = UNITS.into_iter().find(|(unit, _)| seconds >= unit - unit / 50).unwrap_or((1, "second"));
    count((seconds + unit / 2) / unit, name)
}

/// `3 hours ago` or `in 2 days`, with the exact time on hover.
pub fn relative(at: Timestamp) -> Markup {
    let distance = at.duration_since(time::now());
    html! {
        time datetime=(at.to_string()) title=(at.strftime("%-d %B %Y, %H:%M:%S UTC").to_string()) {
            @if distance.is_positive() { "in " (duration(distance.unsigned_abs())) }
            @else if distance.unsigned_abs().as_secs() < MINUTE { "just now" }
            @else { (duration(distance.unsigned_abs())) " ago" }
        }
    }
}

/// The cause of a refusal, which is written to follow a colon, as a sentence with its `quoted` words set as code.
pub fn sentence(cause: &str) -> Markup {
    let mut cause = cause.trim_end_matches('.').to_owned();
    if let Some(initial) = cause.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    html! {
        @for (index, piece) in cause.split('`').enumerate() {
            @if index % 2 == 0 { (piece) } @else { code { (piece) } }
        }
        "."
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn numbers_are_grouped_in_threes_or_cut_to_three_figures() {
        assert_eq!([999, 1000, -123_456].map(number), ["999", "1,000", "-123,456"]);
        assert_eq!([0.25, 87.54, 12_345.0].map(approx), ["0.25", "87.5", "12.3k"]);
    }

    #[test]
    fn a_duration_is_rounded_to_its_largest_unit() {
        assert_eq!([1, 3599, 2 * DAY].map(Duration::from_secs).map(duration), ["1 second", "1 hour", "2 days"]);
    }
}
