//! The names under which files are kept and saved.

use std::collections::HashSet;

use bytes::Bytes;
use spillway_domain::files::{File, image_type};
use spillway_domain::paste::{MAX_TITLE_CHARS, Paste};

use crate::highlight::{Text, is_language, usual_extension};
use crate::http::{HttpResult, Problem, extension, quote};

/// What clients call a file that has no name.
const NO_NAMES: [&str; 7] = ["", "-", ".", "..", "stdin", "file", "blob"];
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
/// Characters that some file system refuses.
const RESERVED: [char; 9] = ['/', '\\', ':', '*', '?', '"', '<', '>', '|'];

/// The last part of a path, unless that names nothing.
pub fn base_name(path: &str) -> Option<&str> {
    path.rsplit(['/', '\\']).next().filter(|name| !NO_NAMES.contains(name))
}

/// Gives each file a name that is safe in a link and in a zip, and that no other has, in any letter case.
pub fn make_distinct(files: &mut [File]) -> HttpResult<()> {
    let mut taken = HashSet::new();
    for File { name, bytes } in files {
        let wanted = base_name(name).map_or_else(|| format!("file.{}", extension_for(None, bytes)), str::to_owned);
        if wanted.chars().count() > MAX_TITLE_CHARS || wanted.chars().any(char::is_control) {
            let rule = format!("is not one line of at most {MAX_TITLE_CHARS} characters");
            return Err(Problem::invalid(format!("the file name {} {rule}", quote(&wanted))));
        }
        let (stem, ending) = wanted.split_at(wanted.rfind('.').filter(|&at| at > 0).unwrap_or(wanted.len()));
        let mut candidates = [wanted.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}{ending}")));
        *name = candidates.find(|it| taken.insert(it.to_lowercase())).expect("few names are taken");
    }
    Ok(())
}

/// Whether a title reads as the name of a file. In a phrase, a dot is more often punctuation.
pub fn is_file_name(title: &str, bytes: &Bytes) -> bool {
    let is_word = !title.contains(' ');
    let fits = |ending: &str| match image_type(bytes) {
        Some(_) => IMAGE_EXTENSIONS.contains(&&*ending.to_ascii_lowercase()),
        None => is_word || Text::decode(bytes).is_none() || is_language(ending),
    };
    extension(title).is_some_and(fits) || is_word && title.ends_with("file")
}

/// The name under which a paste of one text or one file is saved.
pub fn download_name(paste: &Paste, bytes: &Bytes) -> String {
    match paste.title.as_ref().map(|title| title.replace(RESERVED, "-")) {
        Some(title) if is_file_name(&title, bytes) => title,
        _ => format!("{}.{}", stem(paste), extension_for(paste.syntax.as_deref(), bytes)),
    }
}

pub fn zip_name(paste: &Paste) -> String {
    format!("{}.zip", stem(paste))
}

/// The name of a text that was typed beside some files.
pub fn text_name(syntax: Option<&str>) -> String {
    format!("text.{}", extension_for(syntax, &Bytes::new()))
}

fn stem(paste: &Paste) -> String {
    let title = paste.title.as_deref().unwrap_or_default().replace(RESERVED, "-");
    let title = title.trim_matches(['.', ' ', '-']);
    if title.is_empty() { paste.link.to_string() } else { title.to_owned() }
}

fn extension_for(syntax: Option<&str>, bytes: &Bytes) -> &'static str {
    if Text::decode(bytes).is_none() || image_type(bytes).is_some() {
        return infer::get(bytes).map_or("bin", |kind| kind.extension());
    }
    syntax.and_then(usual_extension).unwrap_or("txt")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_folders_and_repeats_are_numbered() {
        let given = ["a/mod.rs", "b\\MOD.rs", "../..", "", "mod-2.rs", ".env", ".env"];
        let mut files = given.map(|name| File { name: name.into(), bytes: "text".into() });
        make_distinct(&mut files).unwrap();
        let made = ["mod.rs", "MOD-2.rs", "file.txt", "file-2.txt", "mod-2-2.rs", ".env", ".env-2"];
        assert_eq!(files.map(|file| file.name), made);
    }
}
