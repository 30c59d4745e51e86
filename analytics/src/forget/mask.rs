//! Puts each forgotten user's pseudonym in place of their name.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use spillway_domain::privacy::forgetting::{ForgetRequest, Forgotten};
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreResult, Stores};

use super::editable_rows::{CellChanges, EditableRows, TIME_COLUMNS};
use super::legacy_visitors::{self, VisitorUnlinker};
use super::table_kind::{NameContent, TableKind};
use super::{ANONYMOUS_ID, OWNER, USER_ID, embedded_names, rejects};
use crate::LakeResult;

/// What the server's own visits have as their `target`.
const KINDS_OF_PAGE: [&str; 2] = ["detail", "screen"];
/// The other columns of `pastes` that an erased owner chose, or that lead to their text.
const OF_AN_OWNER: [&str; 2] = ["key", "syntax"];

/// The default mask changes nothing.
#[derive(Default)]
pub struct Mask {
    forgotten: Forgotten,
    unlinker: Option<VisitorUnlinker>,
}

impl Mask {
    /// The mask for records read from the log.
    pub async fn load(stores: &Stores) -> StoreResult<Self> {
        Ok(Self::new(stores, Forgotten::load(stores).await?, true))
    }

    /// With `upgrades`, the mask also clears what release `ac89db0` leaked: linkable visitors and rejects' raw bytes.
    pub fn new(stores: &Stores, forgotten: Forgotten, upgrades: bool) -> Self {
        Self { forgotten, unlinker: upgrades.then(|| VisitorUnlinker::new(&stores.install)) }
    }

    /// The masked rows, or `None` if nothing changes.
    pub(crate) fn apply(&self, batch: &RecordBatch, kind: &TableKind) -> LakeResult<Option<RecordBatch>> {
        let mut rows = EditableRows::new(batch);
        match (kind, &self.unlinker) {
            (TableKind::Records(_), Some(unlinker)) => unlinker.apply(&mut rows)?,
            (TableKind::Rejected, Some(_)) => rejects::clear_bytes(&mut rows)?,
            _ => {}
        }
        self.mask_names(rows, kind)
    }

    /// Masks the records that a flow's query is about to read. No release has leaked anything into a foreign topic.
    pub(crate) fn apply_to_input(&self, input: RecordBatch, topic: Topic) -> LakeResult<RecordBatch> {
        let kind = TableKind::of_topic(topic);
        let masked = match topic {
            Topic::Foreign(_) => self.mask_names(EditableRows::new(&input), &kind)?,
            _ => self.apply(&input, &kind)?,
        };
        Ok(masked.unwrap_or(input))
    }

    /// Masks the output of a flow's query, which may have taken a name from outside the topic's user columns.
    /// `sources` gives each row's input record.
    pub(crate) fn apply_to_output(
        &self,
        output: RecordBatch,
        kind: &TableKind,
        sources: impl FnOnce() -> Result<RecordBatch, ArrowError>,
    ) -> LakeResult<RecordBatch> {
        if self.forgotten.is_empty() {
            return Ok(output);
        }
        Ok(self.mask_names(EditableRows::new(&output).dated_by(sources()?), kind)?.unwrap_or(output))
    }

    fn mask_names(&self, mut rows: EditableRows, kind: &TableKind) -> LakeResult<Option<RecordBatch>> {
        if self.forgotten.is_empty() {
            return Ok(rows.if_changed());
        }
        for column in rows.column_names() {
            let Some(content) = kind.content_of(&column) else { continue };
            if content.embedded {
                let pseudonym = |row, name: &str| self.pseudonym(name, content, || rows.earliest_micros(row));
                if let Some(masked) = rows.column(&column).and_then(|it| embedded_names::mask_column(it, &pseudonym)) {
                    rows.replace(&column, masked)?;
                }
                continue;
            }
            let pseudonyms = self.pseudonyms(&rows, &column, content, kind);
            match kind {
                TableKind::Lookup => rows.remove(&pseudonyms)?,
                _ => rows.change(&column, &pseudonyms)?,
            }
            if column == OWNER {
                OF_AN_OWNER.into_iter().try_for_each(|other| rows.clear(other, &pseudonyms))?;
            } else if matches!(kind, TableKind::Records(_)) && [USER_ID, ANONYMOUS_ID].contains(&column.as_str()) {
                clear_traits(&mut rows, pseudonyms)?;
            }
        }
        if matches!(kind, TableKind::Rejected) {
            rejects::mask_payloads(&mut rows, |name, content, since| self.pseudonym(name, content, || since))?;
        }
        Ok(rows.if_changed())
    }

    /// Whether a column can make [`Self::apply`] change a row.
    pub(super) fn looks_for_names_in(&self, column: &str, kind: &TableKind) -> bool {
        let has_request = |content| self.forgotten.requests().any(|request| covers(request, content));
        kind.content_of(column).is_some_and(has_request)
            || match kind {
                TableKind::Records(_) => self.unlinker.is_some() && column == legacy_visitors::VISITOR,
                TableKind::Rejected => column == rejects::PAYLOAD,
                TableKind::Pastes | TableKind::Lookup => false,
            }
    }

    /// Whether [`Self::apply`] needs a column in order to tell if it would change a row.
    pub(super) fn reads(&self, column: &str, kind: &TableKind) -> bool {
        self.looks_for_names_in(column, kind)
            || TIME_COLUMNS.contains(&column)
            || (self.unlinker.is_some() && legacy_visitors::DECIDING_COLUMNS.contains(&column))
    }

    /// `since` gives the earliest time that the name's row may date from.
    pub(super) fn pseudonym(&self, name: &str, content: NameContent, since: impl Fn() -> i64) -> Option<&str> {
        if content.kinds_of_page && KINDS_OF_PAGE.contains(&name) {
            return None;
        }
        let mut requests =
            if content.folded { self.forgotten.requests_for_any_case(name) } else { self.forgotten.requests_for(name) }
                .iter();
        let request = requests.find(|request| covers(request, content) && since() <= request.until.as_microsecond())?;
        Some(&request.pseudonym)
    }

    fn pseudonyms(&self, rows: &EditableRows, column: &str, content: NameContent, kind: &TableKind) -> CellChanges {
        let Some(names) = rows.texts(column) else { return CellChanges::new() };
        let change = |(row, name): (usize, Option<&str>)| {
            // An imported table's times could mean anything.
            let since = || if matches!(kind, TableKind::Lookup) { i64::MIN } else { rows.earliest_micros(row) };
            Some((row, Some(self.pseudonym(name?, content, since)?.to_owned())))
        };
        names.iter().enumerate().filter_map(change).collect()
    }
}

/// Clears where Segment's messages describe a person: every `context`, and the `properties` of an `identify`.
fn clear_traits(rows: &mut EditableRows, mut forgotten: CellChanges) -> Result<(), ArrowError> {
    rows.clear("context", &forgotten)?;
    let kinds = rows.texts("kind");
    forgotten.retain(|&row, _| kinds.as_ref().is_some_and(|kinds| kinds.value(row) == "identify"));
    rows.clear("properties", &forgotten)
}

/// Forgetting a producer's user spares the pastes of an account with the same name. Events cannot tell the two apart.
fn covers(request: &ForgetRequest, content: NameContent) -> bool {
    !content.only_accounts || request.account.is_some()
}
