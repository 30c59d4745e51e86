//! How a paste has been read: its totals, and one of them plotted over time.

use actix_web::web::Data;
use jiff::Timestamp;
use maud::html;
use spillway_domain::services::statistics::{Counts, HourStats};
use spillway_domain::time;

use super::title;
use crate::http::HttpResult;
use crate::pages::components::chart::Bar;
use crate::pages::{Icon, Page, chart, humanize};
use crate::read::Reader;
use crate::statistics::StatsReader;

const HOUR: i64 = 60 * 60;

/// A name, and the count that it stands for.
type Measure = (&'static str, fn(&Counts) -> i64);

static MEASURES: [Measure; 3] = [
    ("reads", |counts| counts.reads),
    ("visitors", |counts| counts.visitors),
    ("impressions", |counts| counts.impressions),
];
/// Only a producer's events make these, so they are shown only for a paste that has some.
static POSTED_MEASURES: [Measure; 2] = [("likes", |counts| counts.likes), ("shares", |counts| counts.shares)];

struct Window {
    name: &'static str,
    bars: i64,
    bar_seconds: i64,
    bar_name: &'static str,
    label: &'static str,
}

static WINDOWS: [Window; 3] = [
    Window { name: "day", bars: 24, bar_seconds: HOUR, bar_name: "hour", label: "%a %H:%M" },
    Window { name: "week", bars: 7 * 24, bar_seconds: HOUR, bar_name: "hour", label: "%-d %b %H:%M" },
    Window { name: "month", bars: 30, bar_seconds: 24 * HOUR, bar_name: "day", label: "%-d %b" },
];

pub async fn show(reader: Data<Reader>, stats: Data<StatsReader>, page: Page) -> HttpResult {
    let row = reader.open(&page.request).await?.row;
    let paste = &row.paste;
    let (counts, warning) = stats.of_paste(paste.id).await?;

    let posted = POSTED_MEASURES.into_iter().filter(|(_, count)| count(&counts.total) > 0);
    let measures = Vec::from_iter(MEASURES.into_iter().chain(posted));
    let (asked_of, asked_window) = (page.query("of"), page.query("over"));
    let (measure, count) = *measures.iter().find(|it| asked_of.as_deref() == Some(it.0)).unwrap_or(&MEASURES[0]);
    let window = WINDOWS.iter().find(|it| asked_window.as_deref() == Some(it.name)).unwrap_or(&WINDOWS[0]);
    let link = |of: &str, over: &str| page.url(format_args!("/{}/stats?of={of}&over={over}", paste.link));
    let plotted = format!("{} by {}, UTC", measure, window.bar_name);
    let bars = bars(&counts.hours, count, window);
    // The title of a burn paste is for its one reader.
    let name = if paste.burn { paste.link.as_str() } else { title(paste) };

    let content = html! {
        header.heading {
            h1 { a href=(page.url(format_args!("/{}", paste.link))) dir="auto" { (name) } }
            ul.facts {
                li { "Made " (humanize::relative(paste.created_at)) }
                @if let Some(read) = counts.last_accessed { li { "last read " (humanize::relative(read)) } }
            }
        }
        @if let Some(warning) = warning { p.notice.warn { (Icon::WARNING) span { (humanize::sentence(warning)) } } }
        nav.tiles aria-label="Totals" {
            @for (name, of) in &measures {
                a.card.tile href=(link(name, window.name)) aria-current=[(*name == measure).then_some("true")] {
                    span.label { (name) } strong { (humanize::number(of(&counts.total))) }
                }
            }
        }
        section.card.panel {
            header {
                h2 { (plotted) }
                nav.tabs aria-label="Period" {
                    @for Window { name, .. } in &WINDOWS {
                        a href=(link(measure, name)) aria-current=[(*name == window.name).then_some("true")] {
                            (name)
                        }
                    }
                }
            }
            (chart::bars(&plotted, &Vec::from_iter(bars.iter().map(as_bar))))
            details.figures {
                summary { "As numbers" }
                table {
                    @for (label, value) in bars.iter().filter(|(_, value)| *value > 0.0) {
                        tr { th { (label) } td.number { (value) } }
                    }
                }
            }
        }
        p.hint { "Counts come from the lake, and run about a minute behind; visitors up to an hour." }
    };
    page.count_visit("screen", Some(paste.id));
    Ok(page.render("Statistics", content))
}

/// The chart's bars up to the present, including the periods with no events.
fn bars(hours: &[HourStats], count: fn(&Counts) -> i64, window: &Window) -> Vec<(String, f64)> {
    let bar_of = |at: Timestamp| at.as_second().div_euclid(window.bar_seconds);
    let bar = |bar: i64| {
        let start = Timestamp::from_second(bar * window.bar_seconds).unwrap_or_default();
        let within = hours.iter().filter(|hour| bar_of(hour.hour) == bar);
        (start.strftime(window.label).to_string(), within.map(|hour| count(&hour.counts)).sum::<i64>() as f64)
    };
    let last = bar_of(time::now());
    (last + 1 - window.bars..=last).map(bar).collect()
}

fn as_bar((name, count): &(String, f64)) -> Bar {
    Bar { name: name.clone(), label: name.clone(), value: Some(*count) }
}
