//! What a pass tells its caller: how far it is, and the faults that it found in what it copied.

use std::cell::RefCell;

/// Further faults are only counted.
const FAULTS_NAMED: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Lake,
    Index,
    Log,
    Packs,
    Checking,
}

pub trait Progress {
    fn begin(&self, stage: Stage);

    /// The stage has looked at so many more things, and has copied so many.
    fn advance(&self, seen: usize, copied: usize);
}

#[derive(Debug, Default)]
pub struct Faults(RefCell<(usize, Vec<String>)>);

impl Faults {
    pub(crate) fn add(&self, fault: String) {
        let (count, named) = &mut *self.0.borrow_mut();
        *count += 1;
        named.extend((named.len() < FAULTS_NAMED).then_some(fault));
    }

    /// `None` if there is none.
    pub fn describe(&self) -> Option<String> {
        let (count, named) = &*self.0.borrow();
        (*count > 0).then(|| format!("{count} in all, which `spillway check` lists:\n- {}", named.join("\n- ")))
    }
}
