//! Saved views: one document in the index, so that no two changes can leave views that read each other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::stores::documents::Document;
use crate::stores::index::{Collection, Index};
use crate::{Invalid, StoreError, StoreResult, check_format, to_json};

const DOCUMENT: Document<Views> = Document::new(Collection::System, "views");
const FORMAT: u32 = 1;
const MAX_VIEWS: usize = 200;
/// Every query is handed all views.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Views {
    format: u32,
    #[serde(default)]
    pub saved: BTreeMap<String, View>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub query: String,
    /// The tables and views that the query names.
    pub reads: BTreeSet<String>,
}

impl Views {
    pub async fn load(index: &dyn Index) -> StoreResult<Self> {
        let views = DOCUMENT.get(index).await?.unwrap_or_default();
        views.check_format().map(|()| views)
    }

    /// Changes the stored views atomically. `change` may run more than once.
    pub async fn update<E>(index: &dyn Index, mut change: impl FnMut(&mut Self) -> Result<(), Invalid>) -> Result<(), E>
    where
        E: From<StoreError> + From<Invalid>,
    {
        let stamped = |views: &mut Self| {
            views.check_format()?;
            views.format = FORMAT;
            Ok(change(views)?)
        };
        DOCUMENT.update(index, stamped).await
    }

    fn check_format(&self) -> StoreResult<()> {
        check_format("the list of saved views", self.format, FORMAT)
    }

    pub fn save(&mut self, name: &str, view: View) -> Result<(), Invalid> {
        self.saved.insert(name.into(), view);
        if !self.readable(|table| table != name).contains(name) {
            return Err(Invalid(format!("the view `{name}` would read itself")));
        }
        if self.saved.len() > MAX_VIEWS || to_json(self).len() > MAX_BYTES {
            return Err(Invalid(format!("there can be at most {MAX_VIEWS} views, of {} MiB in all", MAX_BYTES >> 20)));
        }
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<(), Invalid> {
        self.check_unread(name)?;
        let unknown = || Invalid(format!("there is no view `{name}`: `spillway view list` shows them"));
        self.saved.remove(name).map(drop).ok_or_else(unknown)
    }

    /// Refuses a name for a new table if a view has it.
    pub fn check_free(&self, name: &str) -> Result<(), Invalid> {
        match self.saved.contains_key(name) {
            true => Err(Invalid(format!("`{name}` is a view: choose another name, or `spillway view rm {name}`"))),
            false => Ok(()),
        }
    }

    /// Refuses to let a table or a view go while a view reads it.
    pub fn check_unread(&self, name: &str) -> Result<(), Invalid> {
        let Some((reader, _)) = self.saved.iter().find(|(_, view)| view.reads.contains(name)) else { return Ok(()) };
        Err(Invalid(format!("the view `{reader}` reads `{name}`: first remove it, with `spillway view rm {reader}`")))
    }

    /// The views that read `name`, themselves or through others.
    pub fn readers_of(&self, name: &str) -> Vec<(&String, &View)> {
        let mut others = self.clone();
        others.saved.remove(name);
        let apart = others.readable(|table| table != name);
        self.saved.iter().filter(|(view, _)| *view != name && !apart.contains(view.as_str())).collect()
    }

    /// The views that come down to nothing but tables which `may_read` allows.
    pub fn readable(&self, may_read: impl Fn(&str) -> bool) -> BTreeSet<&str> {
        let mut readable = BTreeSet::new();
        loop {
            let allows =
                |name: &str| if self.saved.contains_key(name) { readable.contains(name) } else { may_read(name) };
            let passing = self.saved.iter().filter(|(_, view)| view.reads.iter().all(|name| allows(name)));
            let passing: BTreeSet<&str> = passing.map(|(name, _)| name.as_str()).collect();
            if passing == readable {
                return readable;
            }
            readable = passing;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(names: &[&str]) -> View {
        View { query: String::new(), reads: names.iter().map(ToString::to_string).collect() }
    }

    fn chain() -> Views {
        let mut views = Views::default();
        views.save("inner", reading(&["events"])).unwrap();
        views.save("outer", reading(&["inner", "logs"])).unwrap();
        views
    }

    #[test]
    fn a_view_is_readable_only_with_every_table_beneath_it() {
        assert_eq!(chain().readable(|table| table == "events"), ["inner"].into());
        assert!(chain().readable(|table| table != "events").is_empty());
        assert_eq!(chain().readable(|_| true).len(), 2);
    }

    #[test]
    fn no_change_leaves_a_cycle_or_a_view_without_its_view() {
        assert!(chain().save("inner", reading(&["outer"])).unwrap_err().0.contains("would read itself"));
        assert!(chain().remove("inner").unwrap_err().0.contains("`outer` reads `inner`"));
    }

    #[test]
    fn a_newer_format_is_refused() {
        assert!(Views { format: FORMAT + 1, ..Views::default() }.check_format().is_err());
    }
}
