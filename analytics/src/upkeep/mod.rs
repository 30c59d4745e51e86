//! Keeps the tables in shape. Every step is safe beside writers, and beside itself in another process.

mod compact;
mod history;
mod retention;
mod vacuum;

use spillway_domain::settings;
use spillway_domain::time::Period;

pub use self::compact::Effort;
pub(crate) use self::history::history_properties;
use crate::files::has_days;
use crate::{Lake, LakeResult, TableName};

impl Lake {
    /// Drops each table's expired days and merges its small files. A table that fails keeps no other from its turn.
    pub async fn tidy(&self, settings: &settings::Lake, effort: Effort) -> LakeResult<()> {
        self.storage_to_write().await?;
        let mut outcome = Ok(());
        for name in self.table_names().await? {
            outcome =
                outcome.and(self.tidy_table(&name, settings, effort).await.map_err(|error| error.in_upkeep_of(&name)));
        }
        outcome
    }

    /// Deletes the files and commits that no version within `history` needs. It writes no commit.
    pub async fn vacuum(&self, history: Period) -> LakeResult<()> {
        let mut outcome = Ok(());
        for name in self.table_names().await? {
            let vacuumed = async {
                let Some(table) = self.load(&name).await? else { return Ok(()) };
                vacuum::run(&table, history).await
            };
            outcome = outcome.and(vacuumed.await.map_err(|error| error.in_upkeep_of(&name)));
        }
        outcome
    }

    /// A line for each entry of `lake.retention` that can have no effect.
    pub async fn idle_retentions(&self, settings: &settings::Lake) -> LakeResult<Vec<String>> {
        let mut lines = Vec::new();
        for name in settings.retention.keys() {
            let table = match name.parse() {
                Ok(name) => self.load(&name).await?,
                Err(_) => None,
            };
            let cause = match table {
                None => "there is no such table",
                Some(table) if !has_days(&table)? => "the table is not partitioned by `date`",
                Some(_) => continue,
            };
            lines.push(format!("`lake.retention.{name}` drops nothing, since {cause}"));
        }
        Ok(lines)
    }

    async fn tidy_table(&self, name: &TableName, settings: &settings::Lake, effort: Effort) -> LakeResult<()> {
        let Some(mut table) = self.load(name).await? else { return Ok(()) };
        let declared = match settings.history {
            Period::FOREVER => Ok(()),
            history => history::declare(&mut table, history).await,
        };
        if let Some(period) = settings.retention.get(name.as_str()).and_then(|lifetime| lifetime.0) {
            self.drop_expired_days(name, &mut table, period).await?;
        }
        declared.and(self.compact(name, &mut table, settings, effort).await)
    }
}
