//! A user's flow before it is planned: finds the topic and the lookups that its query names.

use super::input::Input;
use super::lookups::LookupTables;
use super::plan::PlanSource;
use super::statement::{Parameters, names_in, tables_of, take_topic};
use crate::source::SourceDecoder;
use crate::{Lake, LakeResult, TableName};

pub struct UsersFlow<'a> {
    pub sql: &'a str,
    pub parameters: &'a Parameters,
    /// For the source that the query reads, if it reads none of our own topics.
    pub source: Option<SourceDecoder>,
}

impl UsersFlow<'_> {
    /// The topics, sources and imported tables that a query names, whether or not they are there.
    pub fn tables_of(sql: &str, parameters: &Parameters) -> LakeResult<Vec<TableName>> {
        tables_of(sql, parameters)
    }

    pub(super) async fn resolve(self, lake: &Lake) -> LakeResult<(PlanSource, LookupTables, Option<SourceDecoder>)> {
        let decoder = self.source.map(|decoder| match names_in(self.sql) {
            Some(names) => decoder.reading_only(|column| names.contains(column)),
            None => decoder,
        });
        let mut tables = tables_of(self.sql, self.parameters)?;
        let input = take_topic(&mut tables, decoder.as_ref().map(|decoder| &decoder.source))?;
        let decoder = decoder.filter(|_| matches!(input, Input::Source(_)));
        let (tables, lookups) = LookupTables::open(lake, tables).await?;
        Ok((
            PlanSource { input, sql: self.sql.to_owned(), parameters: self.parameters.clone(), lookups },
            tables,
            decoder,
        ))
    }
}
