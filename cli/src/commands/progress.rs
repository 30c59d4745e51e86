//! Signs of life from a long command. They go to standard error, and only if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const REDRAW_EVERY: Duration = Duration::from_millis(120);

pub fn bar(doing: &'static str, steps: u64) -> ProgressBar {
    start(ProgressBar::new(steps), "{msg} {wide_bar} {percent}% {elapsed}", doing)
}

/// For work of unknown length.
pub fn spinner(doing: &'static str) -> ProgressBar {
    start(ProgressBar::new_spinner(), "{spinner} {msg} {elapsed}", doing)
}

pub async fn during<T>(doing: &'static str, work: impl Future<Output = T>) -> T {
    let _spinner = spinner(doing);
    work.await
}

fn start(bar: ProgressBar, template: &'static str, doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = bar.with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(REDRAW_EVERY);
    bar
}
