//! The table of results, printed a row at a time.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::process::ExitCode;

/// The rounds in which a figure is taken. Peers take turns within each round.
pub fn rounds() -> Range<usize> {
    0..if crate::ARGUMENTS.quick { 1 } else { 3 }
}

pub struct Report {
    missed: Cell<usize>,
    unmeasured: Cell<usize>,
}

/// A median, and the least and greatest of its samples.
#[derive(Clone, Copy)]
pub struct Figure {
    median: f64,
    spread: Option<(f64, f64)>,
}

impl Report {
    pub fn start() -> Self {
        println!("| Measured | Result | Target |\n|---|---|---|");
        Self { missed: 0.into(), unmeasured: 0.into() }
    }

    pub fn figure(&self, what: &str, value: impl Into<Figure>, unit: &str) {
        println!("| {what} | {} {unit} | |", value.into());
    }

    pub fn at_most(&self, what: &str, value: impl Into<Figure>, limit: f64) {
        let value = value.into();
        self.judge(what, value, &format!("at most {limit}"), value.median <= limit);
    }

    pub fn at_least(&self, what: &str, value: impl Into<Figure>, limit: f64) {
        let value = value.into();
        self.judge(what, value, &format!("at least {limit}"), value.median >= limit);
    }

    pub fn not_measured(&self, what: &str, cure: &str) {
        println!("| {what} | not measured: {cure} | |");
        self.unmeasured.update(|count| count + 1);
    }

    pub fn finish(self) -> ExitCode {
        eprintln!("targets missed: {}; not measured: {}", self.missed.get(), self.unmeasured.get());
        if self.missed.get() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn judge(&self, what: &str, value: Figure, target: &str, is_met: bool) {
        println!("| {what} | {value} | {target}{} |", if is_met { "" } else { ": **missed**" });
        self.missed.update(|count| count + usize::from(!is_met));
    }
}

impl From<f64> for Figure {
    fn from(median: f64) -> Self {
        Self { median, spread: None }
    }
}

impl FromIterator<f64> for Figure {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut samples: Vec<f64> = samples.into_iter().collect();
        samples.sort_by(f64::total_cmp);
        Self {
            median: samples[samples.len() / 2],
            spread: (samples.len() > 1).then(|| (samples[0], samples[samples.len() - 1])),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = if self.median < 100.0 { 2 } else { 0 };
        write!(f, "{:.places$}", self.median)?;
        self.spread.map_or(Ok(()), |(least, greatest)| write!(f, " ({least:.places$} to {greatest:.places$})"))
    }
}

/// One figure out of each round.
pub fn over<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Figure {
    rounds.iter().map(figure).collect()
}
