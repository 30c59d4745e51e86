//! The order in which a batch's rows go through a query. A refusal does not say which row caused it, so a slice is
//! split until each culprit is alone.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// After a run that cost a process, so that few more do.
const PIECES_AFTER_OVERRUN: usize = 8;

/// The most rows that a query is given at once. It outlives a batch, so that a slow query does not overrun on each.
pub(super) struct Stride(AtomicUsize);

impl Default for Stride {
    fn default() -> Self {
        Self(AtomicUsize::new(usize::MAX))
    }
}

/// Gives ranges of rows, in order.
pub(super) struct Slices<'a> {
    /// The next is last.
    left: Vec<Range<usize>>,
    stride: &'a AtomicUsize,
}

impl<'a> Slices<'a> {
    pub fn of(rows: usize, stride: &'a Stride) -> Self {
        Self { left: Vec::from_iter((rows > 0).then_some(0..rows)), stride: &stride.0 }
    }

    pub fn after_quick_run(&self, slice: &Range<usize>) {
        self.stride.fetch_max(2 * slice.len(), Relaxed);
    }

    pub fn after_failure(&mut self, slice: Range<usize>) {
        self.put_back(slice.len().div_ceil(2), slice);
    }

    pub fn after_overrun(&mut self, slice: Range<usize>) {
        let rows = slice.len().div_ceil(PIECES_AFTER_OVERRUN);
        self.stride.store(rows, Relaxed);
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
        let cut = start + self.stride.load(Relaxed).min(end - start);
        self.left.extend((cut < end).then_some(cut..end));
        Some(start..cut)
    }
}
