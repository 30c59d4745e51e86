//! `get`.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, bail};
use spillway_domain::files::{File, image_type};
use spillway_domain::paste::LinkKey;
use spillway_domain::privatebin::Envelope;
use spillway_domain::to_json;

use super::encryption::{Message, Secret, decrypt};
use super::server::Server;
use super::target::Target;
use super::{password, state};
use crate::commands::output::print;

/// How many passwords one run tries.
const MAX_TRIES: usize = 20;
const MAX_NAMESAKES: usize = 1000;
const MAX_NAME_CHARS: usize = 60;

#[derive(clap::Args)]
pub struct Get {
    #[command(flatten)]
    target: Target,
    /// One of its files [default: the URL's; else all, as a zip]
    #[arg(long, short, value_name = "NAME")]
    file: Option<String>,
    /// Which revision, from 1 [default: the URL's; else the newest]
    #[arg(long, short, value_name = "N")]
    revision: Option<u32>,
}

impl Get {
    pub async fn run(self) -> anyhow::Result<()> {
        let (server, link) = (self.target.locate()?.0, &self.target.link);
        let context = || format!("cannot get {}", link.key);
        if let Some(secret) = &link.secret {
            return get_encrypted(&server, link.key, secret).await.with_context(context);
        }
        let file = self.file.as_deref().or(link.file.as_deref());
        let revision = self.revision.or(link.revision);
        let mut file = server.read(link.key, file, revision).await.with_context(context)?;
        if !stdout().is_terminal() || is_text(&file.bytes) {
            return print(&file.bytes);
        }
        // On a terminal it would be junk, and a burn paste would be lost.
        if file.name.is_empty() {
            let extension = image_type(&file.bytes).map_or("bin", |it| it.trim_start_matches("image/"));
            file.name = server.download_name(link.key, revision).await.unwrap_or(format!("{}.{extension}", link.key));
        }
        save(&file)
    }
}

pub fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0) || str::from_utf8(bytes).is_ok()
}

/// A burn paste's ciphertext waits in a file until it has been opened, so that no wrong password loses it.
async fn get_encrypted(server: &Server, key: LinkKey, secret: &Secret) -> anyhow::Result<()> {
    let kept = state::folder().map(|folder| folder.join(format!("{key}.json")));
    let envelope = match kept.as_ref().ok().and_then(|file| fs::read(file).ok()) {
        Some(json) => serde_json::from_slice(&json)?,
        None => server.read_encrypted(key).await?,
    };
    let kept = match envelope.adata.burns() {
        true => kept
            .and_then(|file| state::replace(&file, to_json(&envelope).as_bytes()).map(|()| file))
            .map_err(state::warn)
            .ok(),
        false => None,
    };
    let outcome = open(&envelope, secret).and_then(|message| write_out(&message));
    match (outcome, kept) {
        (Ok(()), Some(file)) => Ok(fs::remove_file(file)?),
        (Err(error), Some(file)) => {
            bail!("{error:#}. The paste is burnt, but {} keeps it: run this again", file.display())
        }
        (outcome, None) => outcome,
    }
}

fn open(envelope: &Envelope, secret: &Secret) -> anyhow::Result<Message> {
    let given = [String::new()].into_iter().chain(password::in_environment());
    for password in given.chain(std::iter::from_fn(password::ask)).take(MAX_TRIES) {
        match decrypt(envelope, secret, &password)? {
            Some(message) => return Ok(message),
            None if password.is_empty() => {}
            None => eprintln!("That password is wrong, or the link's key is."),
        }
    }
    bail!("it needs its password (type it, or set {}), or the link's key is wrong", password::VARIABLE)
}

fn write_out(message: &Message) -> anyhow::Result<()> {
    match &message.attachments()?[..] {
        [only] if message.paste.is_empty() && !stdout().is_terminal() => print(&only.bytes),
        attachments => print(message.paste.as_bytes()).and_then(|()| attachments.iter().try_for_each(save)),
    }
}

/// Saves into the current folder, over nothing. The name is the uploader's choice, so it is kept plain and visible.
fn save(File { name, bytes }: &File) -> anyhow::Result<()> {
    let name = Path::new(name).file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, "");
    let name = name.trim_start_matches(['.', '-', ' ']);
    let name: String = name.chars().skip(name.chars().count().saturating_sub(MAX_NAME_CHARS)).collect();
    let name = if name.is_empty() { "attachment" } else { &name };
    for name in [name.to_owned()].into_iter().chain((2..MAX_NAMESAKES).map(|number| format!("{number}-{name}"))) {
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            opened => {
                opened.and_then(|mut file| file.write_all(bytes)).with_context(|| format!("cannot save {name}"))?;
                eprintln!("Saved {name}");
                return Ok(());
            }
        }
    }
    bail!("cannot save {name}: too many files here have that name")
}
