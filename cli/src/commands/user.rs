//! `user`.

use std::io::{BufRead, IsTerminal, Read};

use anyhow::{Context, ensure};
use spillway_domain::accounts::{self, AccountError, MAX_PASSWORD_CHARS, Password, Role, UserName};
use spillway_stream_workers::Pipeline;

use super::print_columns;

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
}

impl User {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let index = pipeline.stores.index.as_ref();
        match self {
            Self::Add { name, role } => println!("{}", accounts::add_user(index, name, role).await?),
            Self::List => {
                let rows = accounts::all_users(index).await?.iter().map(cells).collect();
                print_columns(["NAME", "ROLE", "STATE", "PASSWORD", "KEYS", "CREATED", "ID"], rows)?;
            }
            Self::Passwd { name } => {
                let user = accounts::find_user(index, &name).await?.ok_or(AccountError::NoUser(name))?;
                let hash = tokio::task::spawn_blocking(|| read_password().map(|password| password.hash())).await??;
                accounts::set_password(index, &user.name, hash).await?;
            }
            Self::Key { name, label } => println!("{}", accounts::add_key(index, &name, &label).await?.secret),
            Self::Disable { name } => accounts::set_disabled(index, &name, true).await?,
            Self::Enable { name } => accounts::set_disabled(index, &name, false).await?,
        }
        Ok(())
    }
}

fn cells(user: &accounts::User) -> [String; 7] {
    [
        user.name.to_string(),
        user.role.name().into(),
        if user.disabled { "disabled" } else { "enabled" }.into(),
        if user.has_password() { "set" } else { "none" }.into(),
        user.keys.len().to_string(),
        format!("{:.0}", user.created_at),
        user.id.clone(),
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
