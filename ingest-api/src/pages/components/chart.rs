//! Charts. The plot is an SVG that stretches to any width; its labels lie outside it, so they keep their size.

use maud::{Markup, html};

use super::humanize;

/// The plot's width and height, in SVG units.
const SIDE: f64 = 1000.0;
const GRID_STEPS: u8 = 4;
/// With more bars than this, only the first, the middle and the last are named.
const MAX_NAMED_BARS: usize = 12;
/// The style sheet has colours for this many series.
pub const MAX_SERIES: usize = 5;
/// Three labels of this length fit side by side on a phone.
const MAX_LABEL_CHARS: usize = 16;
/// A middle label that lies further off would run into that of an end.
const MAX_OFF_CENTRE: f64 = SIDE / 5.0;

pub struct Series {
    pub name: String,
    /// Each point is an x, from 0 at the left to 1 at the right, and a value. One with no value breaks the line.
    pub points: Vec<(f64, Option<f64>)>,
}

pub struct Bar {
    /// For its tooltip.
    pub name: String,
    /// For the axis.
    pub label: String,
    pub value: Option<f64>,
}

pub fn bars(what: &str, bars: &[Bar]) -> Markup {
    let scale = Scale::around(bars.iter().filter_map(|bar| bar.value));
    let centre = |position: usize| (position as f64 + 0.5) / bars.len() as f64;
    let width = (SIDE / bars.len().max(1) as f64 * 0.72).min(SIDE / 10.0);
    let marks = html! {
        @for (position, Bar { name, value, .. }) in bars.iter().enumerate() {
            @let (top, bottom) = value.map_or((0.0, SIDE), |it| (scale.y(it.max(0.0)), scale.y(it.min(0.0))));
            rect class=(if value.is_some() { "bar series0" } else { "blank" }) x=(tenths(SIDE * centre(position) - width / 2.0))
                y=(tenths(top)) width=(tenths(width)) height=(tenths(bottom - top)) {
                title { (name) ": " @if let Some(value) = value { (value) } @else { "no value" } }
            }
        }
    };
    let axis = match bars.len() {
        ..=MAX_NAMED_BARS => {
            html! { div.x-axis.each { @for bar in bars { span dir="auto" title=(bar.name) { (bar.label) } } } }
        }
        _ => ends_and_middle(&Vec::from_iter(bars.iter().enumerate().map(|(at, bar)| (centre(at), &*bar.label)))),
    };
    figure(what, &scale, marks, axis)
}

/// Each label has its x, as a point has.
pub fn lines(what: &str, series: &[Series], labels: &[(f64, &str)]) -> Markup {
    let scale = Scale::around(series.iter().flat_map(|series| &series.points).filter_map(|(_, value)| *value));
    let corner = |position: f64, value: f64| format!("{},{} ", tenths(position * SIDE), tenths(scale.y(value)));
    let marks = html! {
        @for (colour, Series { points, .. }) in series.iter().enumerate() {
            @for run in points.split(|(_, value)| value.is_none()).filter(|run| !run.is_empty()) {
                @let line = run.iter().filter_map(|&(position, value)| Some(corner(position, value?))).collect::<String>();
                @let (first, last) = (corner(run[0].0, 0.0), corner(run[run.len() - 1].0, 0.0));
                polygon class={ "area series" (colour) } points={ (first) (line) (last) } {}
                // A point that stands alone is a line of no length, whose round ends make a dot.
                polyline class={ "line series" (colour) @if run.len() == 1 { " dot" } }
                    points={ (line) @if run.len() == 1 { (line) } } {}
            }
        }
    };
    html! {
        (figure(what, &scale, marks, ends_and_middle(labels)))
        ul.legend {
            @for (colour, series) in series.iter().enumerate() { li class={ "series" (colour) } { (series.name) } }
        }
    }
}

fn figure(what: &str, scale: &Scale, marks: Markup, x_axis: Markup) -> Markup {
    let ticks = || (0..=GRID_STEPS).rev().map(|step| scale.bottom + scale.step * f64::from(step));
    html! {
        div.chart {
            div.y-axis aria-hidden="true" { @for tick in ticks() { span { (humanize::approx(tick)) } } }
            svg viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" role="img" aria-label=(what) {
                @for tick in ticks() { path.rule d={ "M0 " (tenths(scale.y(tick))) "H" (SIDE) } {} }
                (marks)
            }
            (x_axis)
        }
    }
}

/// Each label has a tick under its own point. They are SVG, which can be placed with no inline style.
fn ends_and_middle(labels: &[(f64, &str)]) -> Markup {
    let off_centre = |(x, _): &(f64, &str)| tenths((x - 0.5).abs() * SIDE);
    let middle = labels.iter().rev().min_by(|a, b| off_centre(a).total_cmp(&off_centre(b)));
    let middle = middle.filter(|label| off_centre(label) <= MAX_OFF_CENTRE);
    html! {
        svg.x-axis {
            @for (label, anchor) in [(labels.first(), "start"), (middle, "middle"), (labels.last(), "end")] {
                @if let Some((x, label)) = label {
                    @let x = format!("{}%", tenths(x * 100.0));
                    @let cut = label.char_indices().nth(MAX_LABEL_CHARS).map(|(end, _)| end);
                    line.tick x1=(x) x2=(x) y1="-6" y2="-1" {}
                    text x=(x) y="1em" text-anchor=(anchor) { (label[..cut.unwrap_or(label.len())]) @if cut.is_some() { "…" } }
                }
            }
        }
    }
}

fn tenths(units: f64) -> f64 {
    (units * 10.0).round() / 10.0
}

/// A vertical axis that takes in zero and every value, in round steps.
struct Scale {
    bottom: f64,
    step: f64,
}

impl Scale {
    fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let (least, most) = (values.clone().fold(0.0, f64::min), values.clone().fold(0.0, f64::max));
        let steps = f64::from(GRID_STEPS);
        let finest = if values.into_iter().all(|value| value.fract() == 0.0) { 1.0 } else { f64::MIN_POSITIVE };
        let exact = ((most - least) / steps).max(finest);
        let magnitude = 10_f64.powf(exact.log10().floor());
        let with_step = |step: f64| Self { bottom: (least / step).floor() * step, step };
        let mut round = [1.0, 2.0, 3.0, 5.0, 10.0].into_iter().map(|factor| with_step(factor * magnitude));
        round.find(|scale| scale.bottom + scale.step * steps >= most).unwrap_or(with_step(20.0 * magnitude))
    }

    fn y(&self, value: f64) -> f64 {
        SIDE * (1.0 - (value - self.bottom) / (self.step * f64::from(GRID_STEPS)))
    }
}
