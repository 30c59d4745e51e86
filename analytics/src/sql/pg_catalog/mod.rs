//! Enough of `pg_catalog` and `information_schema` for PostgreSQL's clients to list the lake's tables and columns.
//!
//! `tables.sql` defines them as views of the few tables that `facts` fills. `rewrite` and `functions` put what DataFusion
//! lacks in other words. `empty_selects` answers most of what tools ask, which is about things that the lake has none of.
//!
//! datafusion-pg-catalog is not used: it numbers tables anew in each process, and we have a process for each query.

mod definitions;
mod empty_selects;
mod facts;
mod functions;
mod rewrite;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use spillway_domain::services::sql_wire::Login;
use tokio::sync::OnceCell;

use self::definitions::{DEFINITIONS, Definition, INFORMATION_SCHEMA, PG_CATALOG};
pub(super) use self::rewrite::rewrite;
use super::catalog::{Catalog, Relation};
use super::views;

/// Takes the place of DataFusion's own `information_schema`, whose types are Arrow's.
pub(super) fn register(context: &SessionContext, tables: &Arc<Catalog>, login: &Login) -> Result<()> {
    context.state_ref().write().config_mut().options_mut().catalog.information_schema = false;
    let (schemas, relations) = (context.catalog("datafusion").expect("every session has it"), Arc::default());
    for name in [PG_CATALOG, INFORMATION_SCHEMA] {
        let schema =
            SystemSchema { name, tables: tables.clone(), login: login.clone(), relations: Arc::clone(&relations) };
        schemas.register_schema(name, Arc::new(schema))?;
    }
    Ok(())
}

struct SystemSchema {
    name: &'static str,
    tables: Arc<Catalog>,
    login: Login,
    /// Loaded once, and only for a query that lists them.
    relations: Arc<OnceCell<Vec<Relation>>>,
}

impl fmt::Debug for SystemSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[async_trait]
impl SchemaProvider for SystemSchema {
    fn table_names(&self) -> Vec<String> {
        DEFINITIONS.keys().filter(|(schema, _)| *schema == self.name).map(|(_, name)| name.to_string()).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        DEFINITIONS.contains_key(&(self.name, name))
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let relations = async || {
            let loaded = self.relations.get_or_try_init(|| self.tables.relations()).await;
            loaded.map_err(|error| DataFusionError::External(error.into()))
        };
        Ok(Some(match (name, DEFINITIONS.get(&(self.name, name))) {
            (_, Some(Definition { query, .. })) => views::provider(&self.tables.state()?, query).await?,
            ("lake_relations", _) => facts::relations(relations().await?)?,
            ("lake_columns", _) => facts::columns(relations().await?)?,
            ("lake_types", _) => facts::types()?,
            ("lake_login", _) => facts::login(&self.login)?,
            ("lake_settings", _) => facts::settings(&self.login)?,
            _ => return Ok(None),
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use spillway_domain::install::Install;
    use spillway_domain::services::sql::Query;
    use spillway_domain::settings::Settings;

    use super::*;
    use crate::Lake;
    use crate::sql::query::PlannedQuery;
    use crate::sql::{QueryResources, QueryThreads};

    #[tokio::test]
    async fn every_table_and_function_can_be_planned() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings { data_dir: folder.path().into(), ..Settings::default() };
        let lake = Lake::new(&settings, &Install::random()).unwrap();
        lake.stamp().await.unwrap();
        let resources = QueryResources::new(settings.sql, NonZeroUsize::MIN);
        let tables = DEFINITIONS.keys().map(|(schema, name)| format!("SELECT * FROM {schema}.{name}"));
        let queries: Vec<_> = tables.chain(functions::examples()).collect();
        let plan_all = async move {
            for sql in queries {
                let query = Query { sql, login: Some(Login::default()), ..Query::default() };
                let planned = PlannedQuery::new(&lake, &query, &Default::default(), &resources).await;
                assert_eq!(planned.err(), None, "{}", query.sql);
            }
        };
        QueryThreads::new(NonZeroUsize::MIN).unwrap().spawn(plan_all).await.unwrap();
    }
}
