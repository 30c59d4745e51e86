//! Puts each forgotten user's pseudonym in place of their name.

use arrow::array::{Array, RecordBatch};
use arrow::error::ArrowError;
use spillway_domain::privacy::forgetting::{ForgetRequest, Forgotten};
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreResult, Stores};

use super::editable_rows::{CellChanges, EditableRows, TIME_COLUMNS};
use super::legacy_visitors::{self, VisitorUnlinker};
use super::table_kind::{NameContent, TableKind};
use super::{ANONYMOUS_ID, OWNER, TARGET, USER_ID, embedded_names, is_named, rejects};
use crate::LakeResult;
use crate::source_field::RECORD_KEY;

const CONTEXT: &str = "context";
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
        let (columns, is_of_records) = (rows.column_names(), matches!(kind, TableKind::Records(_)));
        // Beside a user's column, a key of `7` may be an order's and not that user's.
        let names_its_user = columns.iter().any(|column| is_named(column, USER_ID));
        for column in columns.into_iter().filter(|column| column != RECORD_KEY || !names_its_user) {
            let Some(content) = kind.content_of(&column) else { continue };
            if content.embedded {
                let pseudonym = |row, name: &str| self.pseudonym(name, content, || rows.earliest_micros(row));
                if let Some(masked) = rows.column(&column).and_then(|it| embedded_names::mask_column(it, &pseudonym)) {
                    rows.replace(&column, masked)?;
                }
                continue;
            }
            let pseudonyms = self.pseudonyms(&rows, &column, content, kind);
            if is_of_records {
                mask_within_keys(&mut rows, &column, &pseudonyms)?;
            }
            match kind {
                TableKind::Lookup => rows.remove(&pseudonyms)?,
                _ => rows.change(&column, &pseudonyms)?,
            }
            if column == OWNER {
                OF_AN_OWNER.into_iter().try_for_each(|other| rows.clear(other, &pseudonyms))?;
            } else if is_of_records && [USER_ID, ANONYMOUS_ID, TARGET].contains(&column.as_str()) {
                clear_traits(&mut rows, &column, &pseudonyms)?;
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

/// A foreign record's key may hold its user's name, as `ann` or `cart:ann` does.
fn mask_within_keys(rows: &mut EditableRows, column: &str, pseudonyms: &CellChanges) -> Result<(), ArrowError> {
    let Some((keys, names)) = rows.texts(RECORD_KEY).zip(rows.texts(column)) else { return Ok(()) };
    let masked = |(&row, pseudonym): (&usize, &Option<String>)| {
        let key = keys.is_valid(row).then(|| keys.value(row))?;
        Some((row, Some(rejects::replace_word(key, names.value(row), pseudonym.as_ref()?))))
    };
    rows.change(RECORD_KEY, &pseudonyms.iter().filter_map(masked).collect())
}

/// Clears where Segment's messages describe a person, and the other ids that would lead to more such messages.
fn clear_traits(rows: &mut EditableRows, column: &str, forgotten: &CellChanges) -> Result<(), ArrowError> {
    let kinds = rows.texts("kind").filter(|_| !forgotten.is_empty());
    let of_kind = |kind: &str| {
        let is_so = |(row, _): &(usize, _)| kinds.as_ref().is_some_and(|kinds| kinds.value(*row) == kind);
        forgotten.clone().into_iter().filter(is_so).collect::<CellChanges>()
    };
    if column == TARGET {
        return rows.clear(CONTEXT, &of_kind("alias"));
    }
    if column == USER_ID {
        rows.clear(ANONYMOUS_ID, forgotten)?;
        rows.clear(TARGET, &of_kind("alias"))?;
    }
    rows.clear(CONTEXT, forgotten)?;
    rows.clear("properties", &of_kind("identify"))
}

/// Forgetting a producer's user spares the pastes of an account with the same name. Events cannot tell the two apart.
fn covers(request: &ForgetRequest, content: NameContent) -> bool {
    !content.only_accounts || request.account.is_some()
}
