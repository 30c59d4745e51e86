//! The manual against the code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};
use spillway_domain::settings::Settings;

/// Each setting's name, and its default if the manual gives one.
fn documented() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    include_str!("../../../docs/settings.md").lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        Some((name, rest.strip_prefix('`').and_then(|rest| rest.split('`').next())))
    })
}

#[test]
fn the_manual_names_every_setting_and_no_other() {
    let Value::Object(top) = json!(Settings::default()) else { panic!("the settings are a table") };
    let names = top.iter().flat_map(|(name, value)| match value.as_object() {
        Some(section) => section.keys().map(|key| format!("{name}.{key}")).collect(),
        None => vec![name.clone()],
    });
    let (real, listed): (BTreeSet<_>, BTreeSet<_>) =
        (names.collect(), documented().map(|it| it.0.to_owned()).collect());
    assert_eq!(real.difference(&listed).next(), None, "it is missing from docs/settings.md");
    assert_eq!(listed.difference(&real).next(), None, "docs/settings.md has it, and it is no setting");
}

#[test]
fn each_default_in_the_manual_is_the_real_one() {
    for (name, default) in documented().filter_map(|(name, default)| Some((name, default?))) {
        let value = serde_json::from_str(default).unwrap_or(json!(default));
        let table = name.rsplit('.').fold(value, |value, key| json!({ key: value }));
        assert_eq!(serde_json::from_value::<Settings>(table).unwrap(), Settings::default(), "{name}");
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Each with its text.
fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let files = ["", "docs", "compose"].into_iter().flat_map(|folder| repository().join(folder).read_dir().unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|file| file.extension().is_some_and(|it| it == "md"));
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap()))
}

#[test]
fn no_other_page_repeats_a_default() {
    let names: Vec<_> = documented().map(|(name, _)| regex::escape(name)).collect();
    let repeat = Regex::new(&format!(r"`({})`( \(| \| )\d[\d,]* ?\w*[ /)]", names.join("|"))).unwrap();
    for (page, text) in pages().filter(|(page, _)| !page.ends_with("CHANGELOG.md")) {
        assert_eq!(repeat.find(&text).map(|found| found.as_str()), None, "in {}", page.display());
    }
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has_heading), "{} in {}", &found[0], page.display());
        }
    }
}

#[test]
fn every_source_file_that_is_named_exists() {
    let path = Regex::new(r"`([a-z-]+/(?:src|tests|benches)/[\w./]+)`").unwrap();
    for (page, text) in pages() {
        for found in path.captures_iter(&text) {
            assert!(repository().join(&found[1]).exists(), "{} in {}", &found[0], page.display());
        }
    }
}
