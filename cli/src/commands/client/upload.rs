//! `paste`.

use std::fs;
use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use spillway_domain::files::{File, MAX_FILES, MAX_FILES_BYTES};
use spillway_domain::paste::MAX_PASTE_BYTES;

use super::delete_tokens::{SavedToken, Tokens};
use super::download::is_text;
use super::encryption::{Message, encrypt};
use super::link::Link;
use super::password;
use super::server::{Receipt, Server, ServerFlag};
use super::state::warn;
use super::target::{Target, choose_token};
use crate::commands::output::print;

#[derive(clap::Args)]
pub struct Paste {
    /// One text of up to 1 MiB, or up to 20 files; standard input if none or `-`
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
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
    /// Encrypt it here, with the key after the `#` in its URL: one text, one attachment, or both
    #[arg(long, conflicts_with = "syntax")]
    encrypt: bool,
    /// Also ask for a password, or take it from SPILLWAY_PASTE_PASSWORD
    #[arg(long, requires = "encrypt")]
    password: bool,
    /// Make this the next revision of an existing paste
    #[arg(long, value_name = "KEY", conflicts_with_all = ["expires", "visibility", "burn", "encrypt"])]
    edit: Option<Link>,
    /// The token of the paste to edit, if that was made elsewhere
    #[arg(long, requires = "edit", allow_hyphen_values = true)]
    token: Option<String>,
    #[command(flatten)]
    home: ServerFlag,
}

impl Paste {
    pub async fn run(self) -> anyhow::Result<()> {
        let files = read_all(&self.files)?;
        let url = match self.edit.clone() {
            Some(link) => self.edit(link, files).await?,
            None => self.create(files).await.context("cannot paste")?,
        };
        print(format!("{url}\n").as_bytes())
    }

    async fn create(&self, files: Vec<File>) -> anyhow::Result<String> {
        let (server, mut options) = (Server::home(self.home.url.clone())?, self.options());
        let (receipt, fragment) = if self.encrypt {
            let message = message_of(files, self.title.clone())?;
            let password = if self.password { password::choose()? } else { String::new() };
            let (envelope, secret) = encrypt(&message, &password, self.burn)?;
            options.retain(|(name, _)| ["expires", "visibility"].contains(name));
            (server.upload_encrypted(&envelope, &options).await?, format!("#{secret}"))
        } else {
            (server.upload(files, &options).await?, String::new())
        };
        // The paste exists whatever happens here, so its URL and its token must reach the user.
        if let Err(error) = remember(&server, &receipt) {
            warn(error.context(format!("the delete token, {}, is not remembered", receipt.token)));
        }
        Ok(receipt.url + &fragment)
    }

    async fn edit(&self, link: Link, files: Vec<File>) -> anyhow::Result<String> {
        let key = link.key;
        ensure!(
            link.file.is_none(),
            "that URL names one file, and an edit replaces them all: give {key} and every file"
        );
        // The text must not reach the server, even to be refused.
        ensure!(link.secret.is_none(), "{key} is encrypted, and an encrypted paste cannot be edited");
        let (server, remembered) = Target { link, home: self.home.clone() }.locate()?;
        let token = choose_token(&server, key, self.token.clone(), remembered.as_ref())?;
        server.edit(key, token.as_deref(), files, &self.options()).await.with_context(|| format!("cannot edit {key}"))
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

fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<File>> {
    ensure!(paths.len() <= MAX_FILES, "a paste has at most {MAX_FILES} files");
    let (dash, mut files, mut room) = ([PathBuf::from("-")], Vec::new(), MAX_FILES_BYTES);
    let paths = if paths.is_empty() { &dash } else { paths };
    for path in paths {
        let file = Some(&**path).filter(|path| *path != Path::new("-"));
        let shown = file.map_or("standard input".into(), Path::to_string_lossy);
        let bytes = read(file, room + 1).with_context(|| format!("cannot read {shown}"))?;
        if paths.len() == 1 {
            ensure!(
                !is_text(&bytes) || bytes.len() <= MAX_PASTE_BYTES,
                "{shown} is too large: a paste is at most 1 MiB (1,048,576 bytes) of text"
            );
            ensure!(!bytes.is_empty(), "{shown} is empty, so there is nothing to paste");
        }
        room = room
            .checked_sub(bytes.len())
            .with_context(|| format!("{shown} is too large: no server takes over 64 MiB"))?;
        let name = file.and_then(Path::file_name).unwrap_or_default().to_string_lossy().into();
        files.push(File { name, bytes: bytes.into() });
    }
    Ok(files)
}

fn read(file: Option<&Path>, most_bytes: usize) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match file {
        Some(file) => Box::new(fs::File::open(file)?),
        None => Box::new(stdin()),
    };
    if file.is_none() && stdin().is_terminal() {
        eprintln!("Type the paste, then press Ctrl-D.");
    }
    let mut bytes = Vec::new();
    source.take(most_bytes as u64).read_to_end(&mut bytes).map(|_| bytes)
}

/// The first file that is fit for it is the text, and the other is the attachment.
fn message_of(mut files: Vec<File>, title: Option<String>) -> anyhow::Result<Message> {
    let fits = |file: &File| file.bytes.len() <= MAX_PASTE_BYTES && str::from_utf8(&file.bytes).is_ok();
    let File { name, bytes } = files.iter().position(fits).map(|place| files.remove(place)).unwrap_or_default();
    ensure!(files.len() <= 1, "an encrypted paste is one text and one attachment at most");
    let title = title.or(Some(name)).filter(|title| !title.is_empty());
    Ok(Message::new(String::from_utf8(bytes.into())?, title, files.pop()))
}

fn remember(server: &Server, receipt: &Receipt) -> anyhow::Result<()> {
    let Link { base, key, .. } = receipt.url.parse()?;
    let (server, token, expires_at) = (server.base.clone(), receipt.token.clone(), receipt.expires_at);
    let public_url = base.unwrap_or_else(|| server.clone());
    Tokens::of_user()?.change(|saved| saved.push(SavedToken { key, server, public_url, token, expires_at }))
}
