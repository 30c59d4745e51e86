//! Gathers calls that arrive together, so that one task can do the work of all of them.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The group that new calls join.
pub struct OpenGroup<T>(Mutex<Weak<Group<T>>>);

/// Its task owns it. So if that task is dropped, the members are too, and later calls start another group.
pub struct Group<T>(Mutex<Option<Vec<T>>>);

impl<T> Default for OpenGroup<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> OpenGroup<T> {
    /// Returns a new group if the member could not join one, and the caller must then start its task.
    pub fn join(&self, member: T, has_room: impl FnOnce(&[T]) -> bool) -> Option<Arc<Group<T>>> {
        let mut open = self.0.lock();
        if let Some(group) = open.upgrade()
            && let Some(members) = group.0.lock().as_mut().filter(|members| has_room(members))
        {
            members.push(member);
            return None;
        }
        let group = Arc::new(Group(Mutex::new(Some(vec![member]))));
        *open = Arc::downgrade(&group);
        Some(group)
    }
}

impl<T> Group<T> {
    /// Takes the members. No call joins afterwards, so each member arrived before the work began.
    pub fn close(&self) -> Vec<T> {
        self.0.lock().take().unwrap_or_default()
    }
}
