//! `paste`.

use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use spillway_domain::paste::MAX_PASTE_BYTES;

use super::delete_tokens::{SavedToken, Tokens, warn};
use super::link::Link;
use super::server::{Receipt, Server, ServerFlag};
use crate::commands::output::print;

#[derive(clap::Args)]
pub struct Paste {
    /// Up to 1 MiB; standard input if none or `-`
    file: Option<PathBuf>,
    /// A duration (10m, 1 week), a date, an RFC 3339 time, or never [default: the server's]
    #[arg(long, short, value_name = "WHEN")]
    expires: Option<String>,
    /// One line to show above it [default: the file's name]
    #[arg(long, short)]
    title: Option<String>,
    /// The language to highlight, such as rust or py [default: the file's extension]
    #[arg(long, short)]
    syntax: Option<String>,
    /// Who may find and read it; private needs an API key [default: unlisted]
    #[arg(long, short, value_parser = ["public", "unlisted", "private"])]
    visibility: Option<String>,
    /// Delete it once it has been read
    #[arg(long, short)]
    burn: bool,
    #[command(flatten)]
    home: ServerFlag,
}

impl Paste {
    pub async fn run(self) -> anyhow::Result<()> {
        let server = Server::home(self.home.url.clone())?;
        let file = self.file.as_deref().filter(|file| *file != Path::new("-"));
        let text = read(file)?;
        let file_name = file.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let receipt = server.upload(&file_name, &self.options(), text).await.context("cannot paste")?;

        // The paste exists whatever happens here, so its URL and its token must reach the user.
        if let Err(error) = remember(&server, &receipt) {
            warn(error.context(format!("the delete token, {}, is not remembered", receipt.token)));
        }
        print(format!("{}\n", receipt.url).as_bytes())
    }

    fn options(&self) -> Vec<(&str, &str)> {
        let options = [
            ("expires", self.expires.as_deref()),
            ("title", self.title.as_deref()),
            ("syntax", self.syntax.as_deref()),
            ("visibility", self.visibility.as_deref()),
            ("burn", self.burn.then_some("true")),
        ];
        options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn read(file: Option<&Path>) -> anyhow::Result<Vec<u8>> {
    let name = file.map_or("standard input".into(), Path::to_string_lossy);
    let cannot_read = || format!("cannot read {name}");
    let source: Box<dyn Read> = match file {
        Some(file) => Box::new(File::open(file).with_context(cannot_read)?),
        None => Box::new(stdin()),
    };
    if file.is_none() && stdin().is_terminal() {
        eprintln!("Type the paste, then press Ctrl-D.");
    }
    let mut text = Vec::new();
    source.take(MAX_PASTE_BYTES as u64 + 1).read_to_end(&mut text).with_context(cannot_read)?;
    ensure!(text.len() <= MAX_PASTE_BYTES, "{name} is too large: a paste is at most 1 MiB (1,048,576 bytes)");
    ensure!(!text.is_empty(), "{name} is empty, so there is nothing to paste");
    Ok(text)
}

fn remember(server: &Server, receipt: &Receipt) -> anyhow::Result<()> {
    let Link { base, key } = receipt.url.parse()?;
    let (server, token, expires_at) = (server.base.clone(), receipt.token.clone(), receipt.expires_at);
    let public_url = base.unwrap_or_else(|| server.clone());
    Tokens::of_user()?.change(|saved| saved.push(SavedToken { key, server, public_url, token, expires_at }))
}
