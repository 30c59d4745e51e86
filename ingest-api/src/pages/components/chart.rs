//! Charts. The plot is an SVG that stretches to any width; its labels are HTML, so they keep their size on a phone.

use maud::{Markup, html};

use super::humanize;

/// The plot's width and height, in SVG units.
const SIDE: f64 = 1000.0;
const GRID_STEPS: u8 = 4;
/// With more bars than this, only the first, the middle and the last are named.
const MAX_NAMED_BARS: usize = 12;
/// The style sheet has colours for this many series.
pub const MAX_SERIES: usize = 5;

pub struct Series {
    pub name: String,
    /// Each point is an x, from 0 at the left to 1 at the right, and a value.
    pub points: Vec<(f64, f64)>,
}

/// One bar for each label and value.
pub fn bars(what: &str, bars: &[(String, f64)]) -> Markup {
    let scale = Scale::around(bars.iter().map(|(_, value)| *value));
    let slot = SIDE / bars.len().max(1) as f64;
    let width = (slot * 0.72).min(SIDE / 10.0);
    let marks = html! {
        @for (position, (label, value)) in bars.iter().enumerate() {
            @let (top, bottom) = (scale.y(value.max(0.0)), scale.y(value.min(0.0)));
            rect.bar.series0 x=(tenths(slot * (position as f64 + 0.5) - width / 2.0)) y=(tenths(top))
                width=(tenths(width)) height=(tenths(bottom - top)) {
                title { (label) ": " (value) }
            }
        }
    };
    let labels: Vec<&str> = bars.iter().map(|(label, _)| label.as_str()).collect();
    let axis = match labels.len() {
        ..=MAX_NAMED_BARS => html! { div.x-axis.each { @for label in labels { span dir="auto" { (label) } } } },
        _ => ends_and_middle(&labels),
    };
    figure(what, &scale, marks, axis)
}

/// `labels` are spread evenly from left to right.
pub fn lines(what: &str, series: &[Series], labels: &[&str]) -> Markup {
    let scale = Scale::around(series.iter().flat_map(|series| &series.points).map(|(_, value)| *value));
    let corner = |position: f64, value: f64| format!("{},{} ", tenths(position * SIDE), tenths(scale.y(value)));
    let marks = html! {
        @for (colour, Series { points, .. }) in series.iter().enumerate() {
            @if let [(first, _), .., (last, _)] = points[..] {
                @let line = points.iter().map(|&(position, value)| corner(position, value)).collect::<String>();
                polygon class={ "area series" (colour) } points={ (corner(first, 0.0)) (line) (corner(last, 0.0)) } {}
                polyline class={ "line series" (colour) } points=(line) {}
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

fn ends_and_middle(labels: &[&str]) -> Markup {
    let mut positions = vec![0, labels.len() / 2, labels.len().saturating_sub(1)];
    positions.dedup();
    html! {
        div.x-axis {
            @for label in positions.into_iter().filter_map(|position| labels.get(position)) { span dir="auto" { (label) } }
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
