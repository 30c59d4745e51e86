//! `paste`, `get` and `rm`. These need no settings and open no store: they only speak HTTP.

mod delete_tokens;
mod download;
mod encryption;
mod link;
mod password;
mod server;
mod state;
mod target;
mod upload;

use anyhow::{Context, ensure};

use self::delete_tokens::Tokens;
pub use self::link::BaseUrl;
pub use self::server::{API_KEY_VARIABLE, Server};
use self::state::warn;
use self::target::{Target, choose_token};

#[derive(clap::Subcommand)]
pub enum ClientCommand {
    /// Upload files or standard input, and print its URL
    Paste(upload::Paste),
    /// Print a paste's exact bytes, decrypted if need be, which burns a burn-after-reading paste
    Get(download::Get),
    /// Delete a paste, with the token that `paste` remembered or with SPILLWAY_API_KEY
    Rm {
        #[command(flatten)]
        target: Target,
        /// The delete token of a paste that was made elsewhere
        #[arg(long, allow_hyphen_values = true)]
        token: Option<String>,
        /// Delete this revision, and keep the others
        #[arg(long, short, value_name = "N")]
        revision: Option<u32>,
    },
}

impl ClientCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Paste(command) => command.run().await,
            Self::Get(command) => command.run().await,
            Self::Rm { target, token, revision } => remove(&target, token, revision).await,
        }
    }
}

async fn remove(target: &Target, token: Option<String>, revision: Option<u32>) -> anyhow::Result<()> {
    let ((server, remembered), key) = (target.locate()?, target.link.key);
    let is_clear = target.link.file.is_none() && (revision.is_some() || target.link.revision.is_none());
    ensure!(
        is_clear,
        "that URL names a part of {key}: give its key to delete it all, or --revision N for one revision"
    );
    let token = choose_token(&server, key, token, remembered.as_ref())?;
    // After a failure the token stays, even after a 404, which a proxy or a wrong `--token` may have caused.
    server.delete(key, revision, token.as_deref()).await.with_context(|| format!("cannot delete {key}"))?;
    if let Some(paste) = remembered.as_ref().filter(|_| revision.is_none()) {
        Tokens::of_user().and_then(|tokens| tokens.change(|saved| saved.retain(|it| it != paste))).unwrap_or_else(warn);
    }
    Ok(())
}
