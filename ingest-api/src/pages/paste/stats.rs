//! How a paste has been read: its totals, and one of them plotted over time.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use jiff::Timestamp;
use maud::html;
use spillway_domain::services::statistics::{Counts, HourStats};
use spillway_domain::time;

use super::title;
use crate::node::Node;
use crate::pages::frame::Frame;
use crate::pages::parts::{Icon, chart, words};
use crate::problem::Problem;
use crate::read::Reading;
use crate::stats;

const HOUR: i64 = 60 * 60;

struct Measure {
    name: &'static str,
    of: fn(&Counts) -> i64,
}

static MEASURES: [Measure; 5] = [
    Measure { name: "reads", of: |counts| counts.reads },
    Measure { name: "visitors", of: |counts| counts.visitors },
    Measure { name: "impressions", of: |counts| counts.impressions },
    Measure { name: "likes", of: |counts| counts.likes },
    Measure { name: "shares", of: |counts| counts.shares },
];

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

pub async fn show(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let row = Reading::open(&node, &request).await?.row;
    let paste = &row.paste;
    let stats = stats::of_paste(&node, &request, paste.link).await?;
    let warning = stats::warning(&node).await?;

    let (asked_measure, asked_window) = (frame.query("of"), frame.query("over"));
    let measure = MEASURES.iter().find(|it| asked_measure.as_deref() == Some(it.name)).unwrap_or(&MEASURES[0]);
    let window = WINDOWS.iter().find(|it| asked_window.as_deref() == Some(it.name)).unwrap_or(&WINDOWS[0]);
    let link = |of: &str, over: &str| frame.to(format_args!("/{}/stats?of={of}&over={over}", paste.link));
    let plotted = format!("{} by {}, UTC", measure.name, window.bar_name);
    let bars = bars(&stats.hours, measure, window);
    // The title of a burn paste is for its one reader.
    let name = if paste.burn { paste.link.as_str() } else { title(paste) };

    let content = html! {
        header.heading {
            h1 { a href=(frame.to(format_args!("/{}", paste.link))) dir="auto" { (name) } }
            ul.facts {
                li { "Made " (words::moment(paste.created_at)) }
                @if let Some(read) = stats.last_accessed { li { "last read " (words::moment(read)) } }
            }
        }
        @if let Some(warning) = warning { p.notice.warn { (Icon::Warning) span { (words::sentence(warning)) } } }
        nav.tiles aria-label="Totals" {
            @for Measure { name, of } in &MEASURES {
                a.card.tile href=(link(name, window.name)) aria-current=[(*name == measure.name).then_some("true")] {
                    span.label { (name) } strong { (words::number(of(&stats.total))) }
                }
            }
        }
        section.card.panel {
            header {
                h2 { (plotted) }
                nav.tabs aria-label="Period" {
                    @for Window { name, .. } in &WINDOWS {
                        a href=(link(measure.name, name)) aria-current=[(*name == window.name).then_some("true")] {
                            (name)
                        }
                    }
                }
            }
            (chart::bars(&plotted, &bars))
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
    frame.count_visit("screen", Some(paste.id));
    Ok(frame.page("Statistics", content))
}

/// Up to the present, with a bar for the quiet times too.
fn bars(hours: &[HourStats], measure: &Measure, window: &Window) -> Vec<(String, f64)> {
    let bar_of = |moment: Timestamp| moment.as_second().div_euclid(window.bar_seconds);
    let bar = |bar: i64| {
        let start = Timestamp::from_second(bar * window.bar_seconds).unwrap_or_default();
        let within = hours.iter().filter(|hour| bar_of(hour.hour) == bar);
        (start.strftime(window.label).to_string(), within.map(|hour| (measure.of)(&hour.counts)).sum::<i64>() as f64)
    };
    let last = bar_of(time::now());
    (last + 1 - window.bars..=last).map(bar).collect()
}
