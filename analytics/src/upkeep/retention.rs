//! Drops the days that a table has kept for long enough.

use deltalake::DeltaTable;
use deltalake::protocol::DeltaOperation;
use spillway_domain::time::{self, Period};

use crate::files::{DATE, DataFile, day_of};
use crate::journal::Marked;
use crate::rollup::{EVENTS, PASTE_STATS, days_to_recount};
use crate::table::{Race, commit};
use crate::{Lake, LakeResult, TableName};

impl Lake {
    /// Drops each day that ended more than `period` ago. Its files stay until vacuum takes them.
    pub(super) async fn drop_expired_days(
        &self,
        name: &TableName,
        table: &mut DeltaTable,
        period: Period,
    ) -> LakeResult<()> {
        let first_kept = day_of(period.before(time::now()));
        let mut race = Race::new();
        loop {
            let mut files = DataFile::all(table)?;
            files.retain(|file| file.day().is_some_and(|day| day < first_kept));
            if name.as_str() == EVENTS && !files.is_empty() {
                // No event goes before it is counted.
                let uncounted = days_to_recount(table, &Marked::read(self.load_built_in(PASTE_STATS).await?).await?)?;
                files.retain(|file| file.day().is_some_and(|day| !uncounted.contains_key(&day)));
            }
            if files.is_empty() {
                return Ok(());
            }
            let operation = DeltaOperation::Delete { predicate: Some(format!("{DATE} < '{first_kept}'")) };
            let actions = files.iter().map(|file| file.removal(true)).collect();
            if race.settle(commit(table, operation, actions, &[]).await).await?.is_some() {
                return Ok(());
            }
            table.update_state().await?;
        }
    }
}
