//! DataFusion sessions, all with the same dialect and functions.

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use deltalake::DeltaTable;
use deltalake::delta_datafusion::create_session;

use crate::{Lake, LakeError, LakeResult};

/// Runs on one core and reads no files.
pub(crate) fn for_flow() -> LakeResult<SessionContext> {
    new_session(|config| config.with_target_partitions(1))
}

pub(crate) fn parse(context: &SessionContext, sql: &str) -> LakeResult<Statement> {
    let state = context.state();
    state.sql_to_statement(sql, &state.config_options().sql_parser.dialect).map_err(LakeError::from)
}

impl Lake {
    /// A session that can read the lake's files.
    pub(crate) async fn session(&self) -> LakeResult<SessionContext> {
        let storage = self.storage().await?;
        let context = new_session(|config| config.with_information_schema(true))?;
        context.register_object_store(storage.url(), storage.root_store());
        Ok(context)
    }

    /// All rows of a table, at the version in hand.
    pub(crate) async fn scan(&self, table: &DeltaTable) -> LakeResult<DataFrame> {
        Ok(self.session().await?.read_table(table.table_provider().await?)?)
    }
}

fn new_session(configure: impl FnOnce(SessionConfig) -> SessionConfig) -> LakeResult<SessionContext> {
    // deltalake's session has the workarounds that its scans need, but makes unquoted names case-sensitive.
    let delta = create_session().state();
    let config = configure(delta.config().clone().set_bool("datafusion.sql_parser.enable_ident_normalization", true));
    let mut state = SessionStateBuilder::new_from_existing(delta).with_config(config).build();
    datafusion_functions_json::register_all(&mut state)?;
    Ok(SessionContext::new_with_state(state))
}
