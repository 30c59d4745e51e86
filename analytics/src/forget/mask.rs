//! Puts each forgotten user's pseudonym in place of their name.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use spillway_domain::privacy::forgetting::{ForgetRequest, Forgotten};
use spillway_domain::{StoreResult, Stores};

use super::readers::{self, Unlinker};
use super::rows::{Changes, Rows, TIME_COLUMNS};
use super::subject::{Holds, OWNER, Subject};
use super::{embedded, rejects};
use crate::LakeResult;

/// What the server's own visits have as their `target`.
const KINDS_OF_PAGE: [&str; 2] = ["detail", "screen"];
/// What else `pastes` has that an erased owner chose, or that leads to their text.
const OF_AN_OWNER: [&str; 2] = ["key", "syntax"];

/// By default it changes nothing.
#[derive(Default)]
pub struct Mask {
    forgotten: Forgotten,
    unlinker: Option<Unlinker>,
}

impl Mask {
    /// For records from the log.
    pub async fn load(stores: &Stores) -> StoreResult<Self> {
        Ok(Self::new(stores, Forgotten::load(stores).await?, true))
    }

    /// With `upgrades`, it also takes out what release `ac89db0` gave away.
    pub fn new(stores: &Stores, forgotten: Forgotten, upgrades: bool) -> Self {
        Self { forgotten, unlinker: upgrades.then(|| Unlinker::new(&stores.install)) }
    }

    /// The rows as they should be, unless they are so already.
    pub(crate) fn apply(&self, batch: &RecordBatch, subject: &Subject) -> LakeResult<Option<RecordBatch>> {
        let mut rows = Rows::new(batch);
        match (subject, &self.unlinker) {
            (Subject::Records(_), Some(unlinker)) => unlinker.apply(&mut rows)?,
            (Subject::Rejected, Some(_)) => rejects::clear_bytes(&mut rows)?,
            _ => {}
        }
        self.mask_names(rows, subject)
    }

    /// For what a flow's query made, which may have a name that it took from elsewhere than the topic's columns of names.
    /// `sources` gives each row's record.
    pub(crate) fn apply_to_output(
        &self,
        output: RecordBatch,
        subject: &Subject,
        sources: impl FnOnce() -> Result<RecordBatch, ArrowError>,
    ) -> LakeResult<RecordBatch> {
        if self.forgotten.is_empty() {
            return Ok(output);
        }
        Ok(self.mask_names(Rows::new(&output).dated_by(sources()?), subject)?.unwrap_or(output))
    }

    fn mask_names(&self, mut rows: Rows, subject: &Subject) -> LakeResult<Option<RecordBatch>> {
        if self.forgotten.is_empty() {
            return Ok(rows.if_changed());
        }
        for column in rows.column_names() {
            let Some(holds) = subject.holds(&column) else { continue };
            if holds.embedded {
                let pseudonym = |row, name: &str| self.pseudonym(name, holds, || rows.earliest_micros(row));
                if let Some(masked) = rows.column(&column).and_then(|it| embedded::mask_column(it, &pseudonym)) {
                    rows.replace(&column, masked)?;
                }
                continue;
            }
            let pseudonyms = self.pseudonyms(&rows, &column, holds, subject);
            match subject {
                Subject::Lookup => rows.remove(&pseudonyms)?,
                _ => rows.change(&column, &pseudonyms)?,
            }
            if column == OWNER {
                OF_AN_OWNER.into_iter().try_for_each(|other| rows.clear(other, &pseudonyms))?;
            }
        }
        if matches!(subject, Subject::Rejected) {
            rejects::mask_payloads(&mut rows, self)?;
        }
        Ok(rows.if_changed())
    }

    /// Whether a column can make [`Self::apply`] change a row.
    pub(super) fn looks_for_names_in(&self, column: &str, subject: &Subject) -> bool {
        let has_request = |holds| self.forgotten.requests().any(|request| covers(request, holds));
        subject.holds(column).is_some_and(has_request)
            || match subject {
                Subject::Records(_) => self.unlinker.is_some() && column == readers::VISITOR,
                Subject::Rejected => column == rejects::PAYLOAD,
                Subject::Pastes | Subject::Lookup => false,
            }
    }

    /// Whether [`Self::apply`] needs a column in order to tell if it would change a row.
    pub(super) fn reads(&self, column: &str, subject: &Subject) -> bool {
        self.looks_for_names_in(column, subject)
            || TIME_COLUMNS.contains(&column)
            || (self.unlinker.is_some() && readers::DECIDING_COLUMNS.contains(&column))
    }

    /// `since` gives the earliest time that the name's row may date from.
    pub(super) fn pseudonym(&self, name: &str, holds: Holds, since: impl Fn() -> i64) -> Option<&str> {
        if holds.kinds_of_page && KINDS_OF_PAGE.contains(&name) {
            return None;
        }
        let mut requests =
            if holds.folded { self.forgotten.requests_for_any_case(name) } else { self.forgotten.requests_for(name) }
                .iter();
        let request = requests.find(|request| covers(request, holds) && since() <= request.until.as_microsecond())?;
        Some(&request.pseudonym)
    }

    fn pseudonyms(&self, rows: &Rows, column: &str, holds: Holds, subject: &Subject) -> Changes {
        let Some(names) = rows.texts(column) else { return Changes::new() };
        let change = |(row, name): (usize, Option<&str>)| {
            // An imported table's times could mean anything.
            let since = || if matches!(subject, Subject::Lookup) { i64::MIN } else { rows.earliest_micros(row) };
            Some((row, Some(self.pseudonym(name?, holds, since)?.to_owned())))
        };
        names.iter().enumerate().filter_map(change).collect()
    }
}

/// Forgetting a producer's user leaves an account of that name its pastes. Events cannot tell the two apart.
fn covers(request: &ForgetRequest, holds: Holds) -> bool {
    !holds.only_accounts || request.account.is_some()
}
