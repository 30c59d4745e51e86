//! `paste`, `get` and `rm`. These need no settings and open no store: they only speak HTTP.

mod delete_tokens;
mod link;
mod server;
mod upload;

use anyhow::{Context, ensure};

use self::delete_tokens::{SavedToken, Tokens, warn};
pub use self::link::BaseUrl;
use self::link::Link;
use self::server::ServerFlag;
pub use self::server::{API_KEY_VARIABLE, Server};
use super::output::print;

#[derive(clap::Subcommand)]
pub enum ClientCommand {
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
}

#[derive(clap::Args)]
pub struct Target {
    /// The paste's key, or its URL
    #[arg(value_name = "KEY")]
    link: Link,
    #[command(flatten)]
    home: ServerFlag,
}

impl ClientCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Paste(command) => command.run().await,
            Self::Get(target) => get(&target).await,
            Self::Rm { target, token } => remove(&target, token).await,
        }
    }
}

impl Target {
    /// The paste's server, and what this machine remembers of it. The API key goes to no server but the user's own.
    fn locate(&self) -> anyhow::Result<(Server, Option<SavedToken>)> {
        let (Link { base, key }, home) = (&self.link, &self.home.url);
        let base = base.as_ref().unwrap_or(home);
        let remembered = Tokens::of_user().and_then(|tokens| tokens.find(base, *key)).map_err(warn).unwrap_or_default();
        // A server's links may give it another name than the one by which the user reaches it.
        let is_home = base == home || remembered.as_ref().is_some_and(|paste| paste.server == *home);
        let server = if is_home { Server::home(home.clone()) } else { Server::anonymous(base.clone()) };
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
    let advice = format!("give --token, or its owner's key in SPILLWAY_API_KEY with SPILLWAY_URL={}", server.base);
    ensure!(token.is_some() || server.knows_user(), "no delete token is remembered for {key}: {advice}");
    // After a failure the token stays, even after a 404, which a proxy or a wrong `--token` may have caused.
    server.delete(key, token.map(String::as_str)).await.with_context(|| format!("cannot delete {key}"))?;
    if let Some(paste) = &remembered {
        Tokens::of_user().and_then(|tokens| tokens.change(|saved| saved.retain(|it| it != paste))).unwrap_or_else(warn);
    }
    Ok(())
}
