//! `docs/settings.md` against the code.

use std::collections::BTreeSet;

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
    assert_eq!(documented().map(|(name, _)| name.to_owned()).collect::<BTreeSet<_>>(), names.collect());
}

#[test]
fn each_default_in_the_manual_is_the_real_one() {
    for (name, default) in documented().filter_map(|(name, default)| Some((name, default?))) {
        let value = serde_json::from_str(default).unwrap_or(json!(default));
        let table = name.rsplit('.').fold(value, |value, key| json!({ key: value }));
        assert_eq!(serde_json::from_value::<Settings>(table).unwrap(), Settings::default(), "{name}");
    }
}
