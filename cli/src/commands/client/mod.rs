//! `paste`, `get`, `rm` and `completions`. These need no settings and open no store: they only speak HTTP.

mod link;
mod server;
mod tokens;
mod upload;

use std::io::Write;

use anyhow::{Context, ensure};
use clap::CommandFactory;
use clap_complete::Shell;
use spillway_domain::settings::Settings;

pub use self::link::Base;
use self::link::Link;
pub use self::server::Server;
use self::tokens::{Remembered, Tokens};
use crate::{Arguments, layers};

#[derive(clap::Subcommand)]
pub enum Client {
    /// Upload a file or standard input, and print its URL
    Paste(upload::Paste),
    /// Print a paste's exact bytes, which burns a burn-after-reading paste
    Get(Target),
    /// Delete a paste, with the token that `paste` remembered or with SPILLWAY_API_KEY
    Rm {
        #[command(flatten)]
        target: Target,
        /// The delete token of a paste that was made elsewhere
        #[arg(long, allow_hyphen_values = true)]
        token: Option<String>,
    },
    /// Print the completion script for a shell
    Completions { shell: Shell },
}

#[derive(clap::Args)]
struct Home {
    /// The server. An API key for it goes in SPILLWAY_API_KEY
    #[arg(long, env = "SPILLWAY_URL", default_value = "http://127.0.0.1:8080")]
    url: Base,
}

#[derive(clap::Args)]
pub struct Target {
    /// The paste's key, or its URL
    #[arg(value_name = "KEY")]
    link: Link,
    #[command(flatten)]
    home: Home,
}

impl Client {
    pub async fn run(self, _settings: Settings) -> anyhow::Result<()> {
        match self {
            Self::Paste(command) => command.run().await,
            Self::Get(target) => get(&target).await,
            Self::Rm { target, token } => remove(&target, token).await,
            Self::Completions { shell } => {
                // Into memory first, since the generator panics if a pipe closes.
                let mut script = Vec::new();
                let mut command = layers::with_set_flags(Arguments::command());
                clap_complete::generate(shell, &mut command, "spillway", &mut script);
                print(&script)
            }
        }
    }
}

impl Target {
    /// The paste's server, and what this machine remembers of it. The API key goes to no server but the user's own.
    fn locate(&self) -> anyhow::Result<(Server, Option<Remembered>)> {
        let (Link { base, key }, home) = (&self.link, &self.home.url);
        let base = base.as_ref().unwrap_or(home);
        let remembered = Tokens::of_user().and_then(|tokens| tokens.find(base, *key)).map_err(warn).unwrap_or_default();
        // A server's links may give it another name than the one by which the user reaches it.
        let is_home = base == home || remembered.as_ref().is_some_and(|paste| paste.server == *home);
        let server = if is_home { Server::home(home.clone()) } else { Server::stranger(base.clone()) };
        Ok((server?, remembered))
    }
}

async fn get(target: &Target) -> anyhow::Result<()> {
    let (server, key) = (target.locate()?.0, target.link.key);
    print(&server.read(key).await.with_context(|| format!("cannot get {key}"))?)
}

async fn remove(target: &Target, token: Option<String>) -> anyhow::Result<()> {
    let ((server, remembered), key) = (target.locate()?, target.link.key);
    let token = token.as_ref().or(remembered.as_ref().map(|paste| &paste.token));
    ensure!(
        token.is_some() || server.knows_user(),
        "no delete token is remembered for {key}: give --token, or its owner's key in SPILLWAY_API_KEY with SPILLWAY_URL={}",
        server.base
    );
    // After a failure the token stays, even after a 404, which a proxy or a wrong `--token` may have caused.
    server.delete(key, token.map(String::as_str)).await.with_context(|| format!("cannot delete {key}"))?;
    if let Some(paste) = &remembered {
        Tokens::of_user().and_then(|tokens| tokens.forget(paste)).unwrap_or_else(warn);
    }
    Ok(())
}

/// For trouble with the file of tokens, which must not fail a command that can do without it.
fn warn(error: anyhow::Error) {
    eprintln!("warning: {error:#}");
}

fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut output = std::io::stdout().lock();
    Ok(output.write_all(bytes).and_then(|()| output.flush())?)
}
