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
        let xs = x_positions(&names, across.is_number);
        let series = |(column, name): (usize, &str)| Series {
            name: name.to_owned(),
            points: xs.iter().copied().zip(values(column)).collect(),
        };
        let labels = Vec::from_iter(xs.iter().copied().zip(labels.iter().map(String::as_str)));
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

/// From 0 to 1. Times or numbers that are in order lie as far apart as they are, and anything else evenly.
fn x_positions(names: &[&str], are_numbers: bool) -> Vec<f64> {
    let value = |name: &&str| match are_numbers {
        true => name.parse().ok(),
        false => Some(parse_time(name)?.duration_since(DateTime::ZERO).as_secs_f64()),
    };
    let scaled = |values: Vec<f64>| {
        let (first, last) = (*values.first()?, *values.last()?);
        let xs = Vec::from_iter(values.iter().map(|value| (value - first) / (last - first)));
        (xs.is_sorted() && xs.iter().all(|x| x.is_finite())).then_some(xs)
    };
    let evenly = || (0..names.len()).map(|row| row as f64 / (names.len() - 1) as f64).collect();
    names.iter().map(value).collect::<Option<_>>().and_then(scaled).unwrap_or_else(evenly)
}

fn parse_time(name: &str) -> Option<DateTime> {
    // A bare number such as 20310517 would parse too.
    name.trim_end_matches('Z').parse().ok().filter(|_| name.contains('-'))
}

/// If all names are times or null: each with only what tells it from the others, and the day or year that they share.
fn short_times(names: &[&str]) -> Option<(Vec<String>, Option<String>)> {
    let times: Vec<DateTime> =
        names.iter().filter(|name| **name != "null").map(|name| parse_time(name)).collect::<Option<_>>()?;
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
    let label = |name: &&str| {
        parse_time(name).map_or_else(|| name.to_string(), |time| time.strftime(layout.trim()).to_string())
    };
    Some((names.iter().map(label).collect(), shared))
}

#[cfg(test)]
mod tests {
    use spillway_domain::services::sql::Column;

    use super::*;

    #[test]
    fn a_line_spaces_times_and_numbers_by_their_values_and_anything_else_evenly() {
        let column = |is_number| Column { name: "x".into(), sql_type: String::new(), is_number };
        for (names, middle) in [
            (["2031-05-01", "2031-05-02", "2031-05-11"], " 100,"),
            (["100", "60", "0"], " 400,"),
            (["1", "9", "2"], " 500,"),
            (["a", "b", "z"], " 500,"),
        ] {
            let rows = names.map(|name| [name, "1", "2"].map(|cell| Some(cell.to_owned())).into()).into();
            let columns = vec![column(names[0].parse::<f64>().is_ok()), column(true), column(true)];
            let page = draw(&Preview { columns, rows, ..Preview::default() }).0;
            assert!(page.contains(middle), "{names:?}: {page}");
        }
    }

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
