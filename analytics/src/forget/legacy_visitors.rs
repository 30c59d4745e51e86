//! Release `ac89db0` gave a reader the same `visitor`, `agent` and `referrer_host` whether logged in or not, so a join
//! could identify their anonymous reads. This converts that release's events to the form that nodes now write.

use arrow::array::{Array, StringArray};
use arrow::error::ArrowError;
use spillway_domain::install::Install;

use super::editable_rows::{CellChanges, EditableRows};
use super::{PRODUCER, USER_ID};

pub(super) const VISITOR: &str = "visitor";
const KIND: &str = "kind";
pub(super) const DECIDING_COLUMNS: [&str; 3] = [USER_ID, PRODUCER, KIND];
const OF_THE_BROWSER: [&str; 2] = ["agent", "referrer_host"];
const VISITOR_DIGITS: usize = 32;

pub(super) struct VisitorUnlinker([u8; 32]);

impl VisitorUnlinker {
    pub fn new(install: &Install) -> Self {
        Self(install.derive_key("spillway named visitor v1"))
    }

    pub fn apply(&self, rows: &mut EditableRows) -> Result<(), ArrowError> {
        let Some(visitors) = rows.texts(VISITOR) else { return Ok(()) };
        let [users, producers, kinds] = DECIDING_COLUMNS.map(|name| rows.texts(name));
        let change = |(row, visitor): (usize, Option<&str>)| {
            let (user, is_delete) = (cell(&users, row), cell(&kinds, row) == Some("delete"));
            let is_linked = (user.is_some() || is_delete) && cell(&producers, row).is_none();
            let visitor = visitor.filter(|visitor| is_linked && is_of_an_address(visitor))?;
            Some((row, user.filter(|_| !is_delete).map(|user| self.named_visitor(visitor, user))))
        };
        let changes: CellChanges = visitors.iter().enumerate().filter_map(change).collect();
        rows.change(VISITOR, &changes)?;
        OF_THE_BROWSER.into_iter().try_for_each(|column| rows.clear(column, &changes))
    }

    fn named_visitor(&self, visitor: &str, user: &str) -> String {
        let hash = blake3::Hasher::new_keyed(&self.0).update(visitor.as_bytes()).update(user.as_bytes()).finalize();
        format!("u{}", &hash.to_hex()[1..VISITOR_DIGITS])
    }
}

fn is_of_an_address(visitor: &str) -> bool {
    visitor.len() == VISITOR_DIGITS && visitor.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn cell(column: &Option<StringArray>, row: usize) -> Option<&str> {
    column.as_ref().filter(|texts| texts.is_valid(row)).map(|texts| texts.value(row))
}
