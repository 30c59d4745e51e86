//! Charts a result's numeric columns against its first, if it has that shape.

use jiff::civil::{DateTime, Time};
use maud::{Markup, html};
use spillway_domain::services::sql::Preview;

use crate::pages::components::chart::{self, Bar, MAX_SERIES, Series};
use crate::pages::humanize;

pub fn draw(Preview { columns, rows, more, .. }: &Preview) -> Markup {
    let Some((across, measures)) = columns.split_first() else { return html! {} };
    if rows.len() < 2 || measures.is_empty() || measures.len() > MAX_SERIES || !measures.iter().all(|it| it.is_number) {
        return html! {};
    }
    let names: Vec<&str> = rows.iter().map(|row| row.first().and_then(Option::as_deref).unwrap_or("null")).collect();
    let (labels, period) = short_times(&names).unwrap_or((names.iter().map(ToString::to_string).collect(), None));
    let values = |column: usize| {
        let number =
            move |row: &Vec<Option<String>>| row.get(column)?.as_ref()?.parse().ok().filter(|it: &f64| it.is_finite());
        rows.iter().map(number)
    };
    let measured: Vec<&str> = measures.iter().map(|measure| measure.name.as_str()).collect();
    let what = format!("{} by {}", measured.join(", "), across.name);
    let chart = if measures.len() == 1 {
        let bar = |((name, label), value): ((&&str, String), _)| Bar { name: name.to_string(), label, value };
        chart::bars(&what, &names.iter().zip(labels).zip(values(1)).map(bar).collect::<Vec<_>>())
    } else {
        let x = |row: usize| row as f64 / (rows.len() - 1) as f64;
        let series = |(column, name): (usize, &str)| Series {
            name: name.to_owned(),
            points: values(column).enumerate().map(|(row, value)| (x(row), value)).collect(),
        };
        chart::lines(&what, &(1..).zip(measured).map(series).collect::<Vec<_>>(), &labels)
    };
    let gaps = (1..columns.len()).flat_map(values).filter(Option::is_none).count();
    let notes = [
        period,
        more.then(|| format!("Only the first {} are drawn", humanize::count(rows.len(), "row"))),
        (gaps > 0).then(|| format!("{} left blank: null, or not finite", humanize::count(gaps, "value"))),
    ];
    html! {
        section.card.panel {
            header { h2 { (what) } span.quiet.notes { @for note in notes.iter().flatten() { span { (note) } } } }
            (chart)
        }
    }
}

/// If all names are times or null: each with only what tells it from the others, and the day or year that they share.
fn short_times(names: &[&str]) -> Option<(Vec<String>, Option<String>)> {
    // A bare number such as 20310517 would parse too.
    let parse = |name: &str| name.trim_end_matches('Z').parse::<DateTime>().ok().filter(|_| name.contains('-'));
    let times: Vec<DateTime> =
        names.iter().filter(|name| **name != "null").map(|name| parse(name)).collect::<Option<_>>()?;
    let first = *times.first()?;
    let clock = match times.iter().all(|time| time.second() == 0 && time.subsec_nanosecond() == 0) {
        true if times.iter().all(|time| time.time() == Time::midnight()) => "",
        true => "%H:%M",
        false => "%H:%M:%S",
    };
    let (day, shared) = match () {
        () if !clock.is_empty() && times.iter().all(|time| time.date() == first.date()) => {
            ("", Some(first.date().to_string()))
        }
        () if times.iter().all(|time| time.year() == first.year()) => ("%b %-d", Some(first.year().to_string())),
        () => ("%Y-%m-%d", None),
    };
    let layout = format!("{day} {clock}");
    let label =
        |name: &&str| parse(name).map_or_else(|| name.to_string(), |time| time.strftime(layout.trim()).to_string());
    Some((names.iter().map(label).collect(), shared))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_labelled_by_the_parts_in_which_they_differ() {
        let labels = |names: [&str; 2]| short_times(&names).map(|(labels, shared)| format!("{labels:?} {shared:?}"));
        for (names, expected) in [
            (["2031-05-17T09:00:00Z", "2031-05-17T10:00:00Z"], r#"["09:00", "10:00"] Some("2031-05-17")"#),
            (["2031-05-17 23:00", "2031-05-18 00:00"], r#"["May 17 23:00", "May 18 00:00"] Some("2031")"#),
            (["2031-12-31", "2032-01-01"], r#"["2031-12-31", "2032-01-01"] None"#),
            (["2031-05-17", "null"], r#"["May 17", "null"] Some("2031")"#),
        ] {
            assert_eq!(labels(names).as_deref(), Some(expected));
        }
        assert_eq!(labels(["2031-05-17", "like"]), None);
    }
}
