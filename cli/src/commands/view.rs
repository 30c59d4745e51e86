//! `view`.

use std::io::{Write, stdout};
use std::num::NonZeroUsize;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use spillway_analytics::TableName;
use spillway_analytics::sql::{QueryResources, QueryThreads, check_view};
use spillway_domain::Invalid;
use spillway_domain::views::Views;
use spillway_stream_workers::Pipeline;

use super::output::print_columns;

#[derive(clap::Subcommand)]
pub enum ViewCommand {
    /// Save a SELECT under a name, which queries then read like a table
    Create {
        name: TableName,
        query: String,
        /// Put it in place of the view of that name
        #[arg(long)]
        replace: bool,
    },
    /// Show every view with its query
    List {
        /// Print an array of objects
        #[arg(long)]
        json: bool,
    },
    /// Remove a view that no other view reads
    Rm { name: TableName },
}

impl ViewCommand {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let index = &*pipeline.stores.index;
        match self {
            Self::Create { name, query, replace } => {
                create(pipeline, &name, query, replace).await.with_context(|| format!("cannot create `{name}`"))
            }
            Self::List { json } => list(Views::load(index).await?, json),
            Self::Rm { name } => Views::update(index, |views| views.remove(name.as_str())).await,
        }
    }
}

async fn create(pipeline: &Pipeline, name: &TableName, query: String, replace: bool) -> anyhow::Result<()> {
    let (index, lake) = (&*pipeline.stores.index, pipeline.lake.clone());
    ensure!(!name.is_built_in() && !lake.table_names().await?.contains(name), "a table has that name");
    let (before, resources) =
        (Views::load(index).await?, QueryResources::new(pipeline.settings.sql.clone(), NonZeroUsize::MIN));
    ensure!(replace || !before.saved.contains_key(name.as_str()), "there is such a view: give --replace to change it");
    let (threads, known, own_name) = (QueryThreads::new(NonZeroUsize::MIN)?, before.clone(), name.to_string());
    let checking = async move {
        let (view, mut after) = (check_view(&lake, &query, &known, &resources).await?, known.clone());
        after.save(&own_name, view.clone())?;
        for (reader, saved) in known.readers_of(&own_name) {
            if let Err(cause) = check_view(&lake, &saved.query, &after, &resources).await {
                bail!("the view `{reader}` reads it, and would fail: {cause}");
            }
        }
        Ok(view)
    };
    let view = threads.spawn(checking).await??;
    let save = |views: &mut Views| match views.saved == before.saved {
        true => views.save(name.as_str(), view.clone()),
        false => Err(Invalid("someone else changed the views meanwhile: try again".into())),
    };
    Views::update(index, save).await
}

fn list(views: Views, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        let all =
            views.saved.iter().map(|(name, view)| json!({"name": name, "query": view.query, "reads": view.reads}));
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&all.collect::<Vec<_>>())?)?);
    }
    let on_one_line = |query: &str| query.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows = views.saved.into_iter().map(|(name, view)| [name, on_one_line(&view.query)]);
    Ok(print_columns(["VIEW", "QUERY"], rows.collect())?)
}
