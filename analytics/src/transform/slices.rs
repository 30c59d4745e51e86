//! The order in which a batch's rows go through a query. A refusal does not say which row caused it, so a slice is
//! split until each culprit is alone.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A slice that overran and cost a process is split into this many pieces, so that few more processes are lost.
const PIECES_AFTER_OVERRUN: usize = 8;

/// The most rows that a query is given at once. It outlives a batch, so that a slow query does not overrun on each.
pub(super) struct SliceLimit(AtomicUsize);

impl Default for SliceLimit {
    fn default() -> Self {
        Self(AtomicUsize::new(usize::MAX))
    }
}

/// Gives ranges of rows, in order.
pub(super) struct Slices<'a> {
    /// The ranges still to run, as a stack: the next one is last.
    left: Vec<Range<usize>>,
    slice_limit: &'a AtomicUsize,
}

impl<'a> Slices<'a> {
    pub fn of(rows: usize, slice_limit: &'a SliceLimit) -> Self {
        Self { left: Vec::from_iter((rows > 0).then_some(0..rows)), slice_limit: &slice_limit.0 }
    }

    pub fn after_quick_run(&self, slice: &Range<usize>) {
        self.slice_limit.fetch_max(2 * slice.len(), Relaxed);
    }

    pub fn after_failure(&mut self, slice: Range<usize>) {
        self.put_back(slice.len().div_ceil(2), slice);
    }

    pub fn after_overrun(&mut self, slice: Range<usize>) {
        let rows = slice.len().div_ceil(PIECES_AFTER_OVERRUN);
        self.slice_limit.store(rows, Relaxed);
        self.put_back(rows, slice);
    }

    fn put_back(&mut self, rows: usize, slice: Range<usize>) {
        let end = slice.end;
        self.left.extend(slice.step_by(rows).rev().map(|start| start..end.min(start + rows)));
    }
}

impl Iterator for Slices<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let Range { start, end } = self.left.pop()?;
        let cut = start + self.slice_limit.load(Relaxed).min(end - start);
        self.left.extend((cut < end).then_some(cut..end));
        Some(start..cut)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_overrun_shortens_the_slices_of_later_batches_until_runs_are_quick_again() {
        let limit = SliceLimit::default();
        Slices::of(0, &limit).after_overrun(0..80);
        let mut slices = Slices::of(45, &limit);
        assert_eq!(slices.next(), Some(0..10));
        slices.after_quick_run(&(0..10));
        assert_eq!(slices.collect::<Vec<_>>(), [10..30, 30..45]);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn each_row_is_run_once_and_in_order_and_each_bad_one_alone(bad: Vec<bool>, overruns: bool) {
            let (limit, mut done) = (SliceLimit::default(), Vec::new());
            let mut slices = Slices::of(bad.len(), &limit);
            while let Some(slice) = slices.next() {
                match slice.len() > 1 && bad[slice.clone()].contains(&true) {
                    true if overruns => slices.after_overrun(slice),
                    true => slices.after_failure(slice),
                    false => done.extend(slice),
                }
            }
            prop_assert_eq!(done, Vec::from_iter(0..bad.len()));
        }
    }
}
