//! A user's flow before it is planned: finds the topic and the lookups that its query names.

use spillway_domain::stores::log::Topic;

use super::input::Input;
use super::lookups::LookupTables;
use super::plan::PlanSource;
use super::statement::{Parameters, names_in, tables_of, take_topic};
use crate::source::SourceDecoder;
use crate::{Lake, LakeResult};

pub struct UsersFlow<'a> {
    pub sql: &'a str,
    pub parameters: &'a Parameters,
    /// For the source that the query reads, if it reads none of our own topics.
    pub source: Option<SourceDecoder>,
    /// False for a query that release `ac89db0` stored, which sees `events` as it was then.
    pub sees_new_columns: bool,
}

impl UsersFlow<'_> {
    pub(super) async fn resolve(self, lake: &Lake) -> LakeResult<(PlanSource, LookupTables, Option<SourceDecoder>)> {
        let decoder = self.source.map(|decoder| match names_in(self.sql) {
            Some(names) => decoder.reading_only(|column| names.contains(column)),
            None => decoder,
        });
        let mut tables = tables_of(self.sql, self.parameters)?;
        let input = match take_topic(&mut tables, decoder.as_ref().map(|decoder| &decoder.source))? {
            Input::Own(Topic::Events) if !self.sees_new_columns => Input::EarlierEvents,
            input => input,
        };
        let decoder = decoder.filter(|_| matches!(input, Input::Source(_)));
        let (tables, lookups) = LookupTables::open(lake, tables).await?;
        Ok((
            PlanSource { input, sql: self.sql.to_owned(), parameters: self.parameters.clone(), lookups },
            tables,
            decoder,
        ))
    }
}
