//! The paste that a command names, and its server.

use anyhow::ensure;
use spillway_domain::paste::LinkKey;

use super::delete_tokens::{SavedToken, Tokens};
use super::link::Link;
use super::server::{Server, ServerFlag};
use super::state::warn;

#[derive(clap::Args)]
pub struct Target {
    /// The paste's key, or its URL
    #[arg(value_name = "KEY")]
    pub link: Link,
    #[command(flatten)]
    pub home: ServerFlag,
}

impl Target {
    /// The paste's server, and what this machine remembers of it. The API key goes to no server but the user's own.
    pub fn locate(&self) -> anyhow::Result<(Server, Option<SavedToken>)> {
        let (Link { base, key, .. }, home) = (&self.link, &self.home.url);
        let base = base.as_ref().unwrap_or(home);
        let remembered = Tokens::of_user().and_then(|tokens| tokens.find(base, *key)).map_err(warn).unwrap_or_default();
        // A server's links may give it another name than the one by which the user reaches it.
        let is_home = base == home || remembered.as_ref().is_some_and(|paste| paste.server == *home);
        let server = if is_home { Server::home(home.clone()) } else { Server::anonymous(base.clone()) };
        Ok((server?, remembered))
    }
}

/// The token that was given, or else the one that is remembered. An owner needs none.
pub fn choose_token(
    server: &Server,
    key: LinkKey,
    given: Option<String>,
    remembered: Option<&SavedToken>,
) -> anyhow::Result<Option<String>> {
    let token = given.or_else(|| remembered.map(|paste| paste.token.clone()));
    let advice = format!("give --token, or its owner's key in SPILLWAY_API_KEY with SPILLWAY_URL={}", server.base);
    ensure!(token.is_some() || server.knows_user(), "no delete token is remembered for {key}: {advice}");
    Ok(token)
}
