//! `user`.

use spillway_stream_workers::control::erase_users::erase_users;
use std::io::{BufRead, IsTerminal, Read};

use anyhow::{Context, ensure};
use spillway_analytics::{Lake, TableName};
use spillway_domain::UserName;
use spillway_domain::accounts::{self, AccountError, MAX_PASSWORD_CHARS, Password, Role, TableAccess};
use spillway_stream_workers::Pipeline;

use super::confirm::Confirm;
use super::output::print_columns;
use super::{forget, progress};

/// Room for the longest password, in the longest characters, and its line's end.
const MAX_LINE_BYTES: u64 = 4 * MAX_PASSWORD_CHARS as u64 + 4;

#[derive(clap::Subcommand)]
pub enum User {
    /// Make a user and print their API key, which cannot be shown again
    Add {
        name: UserName,
        /// user, producer, analyst or admin
        #[arg(long, default_value = "user")]
        role: Role,
        /// The only tables that an analyst may read [default: all]
        #[arg(long, value_name = "TABLE,…", value_delimiter = ',')]
        tables: Vec<TableName>,
    },
    /// Change which tables an analyst may read
    Tables {
        name: UserName,
        #[arg(value_name = "TABLE,…", value_delimiter = ',', required_unless_present = "all")]
        tables: Vec<TableName>,
        /// Every table, present and future
        #[arg(long, conflicts_with = "tables")]
        all: bool,
    },
    /// List the users
    List,
    /// Set a user's password, from a prompt or the first line of standard input, and end their logins
    Passwd { name: UserName },
    /// Make another API key for a user, and print it
    Key {
        name: UserName,
        /// What the key is for
        #[arg(long, default_value = "")]
        label: String,
    },
    /// Refuse a user's password and API keys, and end their logins; their pastes stay
    Disable { name: UserName },
    /// Take a disabled user's password and API keys again
    Enable { name: UserName },
    /// Remove users with their keys, logins and pastes, and take their names out of the lake
    Erase {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<UserName>,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl User {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let (index, lake) = (&*pipeline.stores.index, &pipeline.lake);
        match self {
            Self::Add { name, role, tables } => {
                println!("{}", accounts::add_user(index, name, role, access(lake, &tables).await).await?);
            }
            Self::Tables { name, tables, .. } => {
                accounts::set_tables(index, &name, access(lake, &tables).await).await?
            }
            Self::List => {
                let rows = accounts::all_users(index).await?.iter().map(cells).collect();
                print_columns(["NAME", "ROLE", "STATE", "PASSWORD", "KEYS", "CREATED", "ID", "TABLES"], rows)?;
            }
            Self::Passwd { name } => {
                let user = accounts::find_user(index, &name).await?.ok_or(AccountError::NoUser(name))?;
                user.refuse_sign_on()?;
                let hash = tokio::task::spawn_blocking(|| read_password().map(|password| password.hash())).await??;
                accounts::set_password(index, &user.name, hash).await?;
            }
            Self::Key { name, label } => println!("{}", accounts::add_key(index, &name, &label).await?.secret),
            Self::Disable { name } => accounts::set_disabled(index, &name, true).await?,
            Self::Enable { name } => accounts::set_disabled(index, &name, false).await?,
            Self::Erase { names, confirm } => erase(pipeline, names, &confirm).await?,
        }
        Ok(())
    }
}

async fn erase(pipeline: &Pipeline, names: Vec<UserName>, confirm: &Confirm) -> anyhow::Result<()> {
    let mut users = Vec::new();
    for name in names {
        users.push(accounts::find_user(&*pipeline.stores.index, &name).await?.ok_or(AccountError::NoUser(name))?);
    }
    let names: Vec<&str> = users.iter().map(|user| user.name.as_str()).collect();
    let with = "their API keys, their pastes and their rows in imported tables";
    confirm.ask(format!("Erase {}, with {with}?", names.join(", "))).await?;
    let removed = progress::during("Erasing", erase_users(&pipeline.stores, &users)).await?;
    eprintln!("Erased. Pastes removed: {removed}.");
    forget::say_when(pipeline).await
}

/// No tables means all tables. A table may be named before it is made, but more often the name is mistyped.
async fn access(lake: &Lake, tables: &[TableName]) -> TableAccess {
    if tables.is_empty() {
        return TableAccess::All;
    }
    if let Ok(known) = lake.table_names().await {
        for table in tables.iter().filter(|table| !table.is_built_in() && !known.contains(table)) {
            tracing::warn!("the lake has no table `{table}` yet; for a view, name the tables that it reads");
        }
    }
    TableAccess::Only(tables.iter().map(TableName::to_string).collect())
}

fn cells(user: &accounts::User) -> [String; 8] {
    [
        user.name.to_string(),
        user.role.name().into(),
        if user.disabled { "disabled" } else { "enabled" }.into(),
        match user.has_password() {
            _ if user.has_sign_on() => "sign-on",
            true => "set",
            false => "none",
        }
        .into(),
        user.keys.len().to_string(),
        format!("{:.0}", user.created_at),
        user.id.clone(),
        match user.readable_tables() {
            _ if !user.role.includes(Role::Analyst) => "-".into(),
            TableAccess::All => "all".into(),
            TableAccess::Only(tables) => Vec::from_iter(tables).join(","),
        },
    ]
}

fn read_password() -> anyhow::Result<Password> {
    let input = std::io::stdin();
    if !input.is_terminal() {
        let line = input.lock().take(MAX_LINE_BYTES).lines().next().context("standard input holds no password")?;
        return Ok(line.context("cannot read a password from standard input")?.parse()?);
    }
    let typed = rpassword::prompt_password("New password: ")?;
    let password = typed.parse()?;
    ensure!(rpassword::prompt_password("Again: ")? == typed, "the two passwords differ");
    Ok(password)
}
