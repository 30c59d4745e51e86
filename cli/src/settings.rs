//! Merges the settings: defaults, then the file, then `SPILLWAY_*` variables, then flags.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches};
use figment::Figment;
use figment::error::Kind;
use figment::providers::Serialized;
use serde_json::Value;
use spillway_domain::runtime::failpoint;
use spillway_domain::settings::Settings;
use spillway_domain::time::Period;

const SET: &str = "set";
const PREFIX: &str = "SPILLWAY_";
const NOT_SETTINGS: [&str; 4] = ["SPILLWAY_URL", "SPILLWAY_API_KEY", "SPILLWAY_PASTE_PASSWORD", failpoint::VARIABLE];
/// `compose/stack` sets these variables for whatever it runs.
const TEST_PREFIX: &str = "SPILLWAY_TEST_";
const CLUSTER_SECTIONS: [&str; 4] = ["kafka", "s3", "cassandra", "memcached"];
/// The name suffixes of secret settings, whose values no error may repeat.
const SECRETS: [&str; 3] = ["password", "secret_access_key", "client_secret"];
const MAX_TEXT_FILE_BYTES: u64 = 1 << 20;

pub const HIDDEN: &str = "(secret)";

/// The source of each setting that is not at its default.
pub struct Sources {
    /// Where each setting came from.
    pub places: BTreeMap<String, String>,
    /// Each setting's value, as it was written at its source.
    pub given: BTreeMap<String, Value>,
    /// `--config` and `--data-dir` as they were given, for a suggested command to repeat.
    pub install_flags: Vec<String>,
}

pub struct LoadedSettings {
    pub settings: Settings,
    pub sources: Sources,
    /// The caller logs these warnings, since the settings give the log's format.
    pub warnings: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingsFlags {
    /// A TOML file of settings
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the embedded profile keeps everything [default: ./spillway-data]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

/// Gives a command and all below it a `--set` each. As one global flag, those after a command's name would silently
/// replace those before it.
pub fn with_set_flags(command: clap::Command) -> clap::Command {
    let set = (Arg::new(SET).long(SET).value_name("KEY=VALUE").value_parser(key_and_value).action(ArgAction::Append))
        .help("One setting, such as lake.commit_every=1s; repeatable")
        .help_heading("Settings");
    command.arg(set).mut_subcommands(with_set_flags)
}

impl SettingsFlags {
    pub fn names_an_install(&self) -> bool {
        self.config.is_some() || self.data_dir.is_some()
    }

    fn install_flags(&self) -> Vec<String> {
        let flags = [("--config", &self.config), ("--data-dir", &self.data_dir)].into_iter();
        flags.filter_map(|(flag, path)| Some([flag.into(), path.as_ref()?.display().to_string()])).flatten().collect()
    }

    pub fn settings(&self, matches: &ArgMatches, opens_stores: bool) -> anyhow::Result<LoadedSettings> {
        let (mut merged, mut sources, mut warnings) = (Figment::new(), BTreeMap::new(), Vec::new());
        if let Some(file) = &self.config {
            let table = parse_toml(&read_text(file)?).with_context(|| file.display().to_string())?;
            merged = merged.merge(Serialized::defaults(table));
            extract(&merged).with_context(|| file.display().to_string())?;
            sources.extend(flatten(merged.extract()?).into_iter().map(|(key, _)| (key, file.display().to_string())));
        }
        for (variable, value) in variables()? {
            let key = variable[PREFIX.len()..].to_lowercase().replace("__", ".");
            let with_it = merged.clone().merge(Serialized::default(&key, value));
            match with_it.extract_lossy::<Settings>() {
                Ok(_) => {
                    merged = with_it;
                    sources.insert(key, variable);
                }
                Err(error) if matches!(error.kind, Kind::UnknownField(..)) && is_from_kubernetes(&variable) => {
                    warnings.push(format!("ignoring the variable {variable}, since there is no setting `{key}`"));
                }
                Err(error) if matches!(error.kind, Kind::UnknownField(..)) && !variable.contains("__") => {
                    return Err(explain(error).context(format!("{variable} (two underscores follow a section's name)")));
                }
                Err(error) => return Err(explain(error).context(variable)),
            }
        }
        let levels = std::iter::successors(Some(matches), |level| Some(level.subcommand()?.1));
        for (key, value) in levels.flat_map(|level| level.get_many::<(String, String)>(SET)).flatten() {
            merged = merged.merge(Serialized::default(key, value));
            extract(&merged).with_context(|| format!("--set {key}"))?;
            sources.insert(key.clone(), "--set".into());
        }
        let mut settings = extract(&merged)?;
        settings.data_dir = self.data_dir.clone().unwrap_or(settings.data_dir);
        sources.extend(self.data_dir.iter().map(|_| ("data_dir".into(), "--data-dir".into())));
        if opens_stores {
            check_profile(&merged)?;
        }
        // As a setting, the endpoint reaches both buckets, whose clients would each look for it in their own way.
        if let (None, Some((variable, url))) = (&settings.s3.endpoint, aws_endpoint()) {
            settings.s3.endpoint = Some(url);
            sources.insert("s3.endpoint".into(), variable.into());
        }
        check(&settings)?;
        let given = flatten(merged.extract()?).into_iter().collect();
        let sources = Sources { places: sources, given, install_flags: self.install_flags() };
        Ok(LoadedSettings { settings, sources, warnings })
    }
}

/// Nested tables as dotted keys, in their order.
pub fn flatten(settings: Value) -> Vec<(String, Value)> {
    let Value::Object(table) = settings else { return Vec::new() };
    let entries = |(key, value): (String, Value)| match value {
        Value::Object(_) => {
            flatten(value).into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)).collect()
        }
        value => vec![(key, value)],
    };
    table.into_iter().flat_map(entries).collect()
}

pub fn is_secret(key: &str) -> bool {
    SECRETS.iter().any(|name| key.ends_with(name))
}

/// An address with a password in it is refused, but only once its store is opened.
pub fn without_passwords(address: &str) -> String {
    if address.rsplit_once('@').is_some_and(|(before, _)| before.contains(':')) { HIDDEN } else { address }.to_owned()
}

pub fn key_and_value(text: &str) -> anyhow::Result<(String, String)> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().to_owned(), value.to_owned())),
        _ => bail!("expected KEY=VALUE"),
    }
}

/// A small file that a person wrote: UTF-8, or whatever its byte order mark says.
pub fn read_text(file: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(file).and_then(|opened| opened.take(MAX_TEXT_FILE_BYTES + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(bytes.len() as u64 <= MAX_TEXT_FILE_BYTES, "{} is larger than 1 MiB", file.display());
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{} is not UTF-8: save it in that encoding", file.display());
    Ok(text.into_owned())
}

/// The parser's own report quotes the line, which may hold a secret.
fn parse_toml(text: &str) -> anyhow::Result<figment::value::Dict> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}

fn variables() -> anyhow::Result<Vec<(String, String)>> {
    let is_setting =
        |name: &str| name.starts_with(PREFIX) && !name.starts_with(TEST_PREFIX) && !NOT_SETTINGS.contains(&name);
    let named = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    let read = |(name, value): (String, OsString)| {
        let value = value.into_string().map_err(|_| anyhow!("the variable {name} is not UTF-8"))?;
        Ok((name, value))
    };
    named.filter(|(name, _)| is_setting(name)).map(read).collect()
}

/// For a service named `spillway` or `spillway-read`, Kubernetes gives every pod variables such as `SPILLWAY_PORT`,
/// `SPILLWAY_PORT_80_TCP_ADDR` and `SPILLWAY_READ_SERVICE_HOST`.
fn is_from_kubernetes(variable: &str) -> bool {
    let names_a_port = |(_, rest): (&str, &str)| rest.starts_with(|c: char| c.is_ascii_digit());
    !variable.contains("__")
        && (variable.ends_with("_PORT")
            || variable.ends_with("_SERVICE_HOST")
            || variable.contains("_SERVICE_PORT_")
            || variable.rsplit_once("_PORT_").is_some_and(names_a_port))
}

/// The S3 endpoint in AWS's environment variables, with the name of the variable that gave it.
fn aws_endpoint() -> Option<(&'static str, String)> {
    let read = |name| Some((name, std::env::var(name).ok().filter(|url| !url.is_empty())?));
    read("AWS_ENDPOINT_URL_S3").or_else(|| read("AWS_ENDPOINT_URL"))
}

/// Without this check, a cluster's settings that lack `profile` would start a separate, empty install in a folder.
fn check_profile(merged: &Figment) -> anyhow::Result<()> {
    match CLUSTER_SECTIONS.into_iter().find(|section| merged.contains(section)) {
        Some(section) if !merged.contains("profile") => bail!(
            "the settings have `{section}`, which only a cluster uses, and no `profile`: set `profile = \"cluster\"`, \
             or `\"embedded\"` if that is meant"
        ),
        _ => Ok(()),
    }
}

/// Variables and flags are text, so text may stand for a number or a boolean.
fn extract(merged: &Figment) -> anyhow::Result<Settings> {
    merged.extract_lossy().map_err(explain)
}

fn explain(error: figment::Error) -> anyhow::Error {
    let key = error.path.join(".");
    match error.kind {
        Kind::UnknownField(_, known) => anyhow!("unknown setting `{key}`; beside it there are {}", known.join(", ")),
        _ if is_secret(&key) => anyhow!("setting `{key}`: expected text, in quotes"),
        kind if key.is_empty() => anyhow!("{kind}"),
        kind => anyhow!("setting `{key}`: {kind}"),
    }
}

/// The rules that span settings, or that their types do not carry.
fn check(settings: &Settings) -> anyhow::Result<()> {
    if let Some(text) = &settings.public_url {
        let is_plain = |url: url::Url| url.scheme().starts_with("http") && url.query().or(url.fragment()).is_none();
        let is_valid = text.parse().is_ok_and(is_plain);
        ensure!(is_valid, "setting `public_url`: {text:?} is not like https://example.com/paste");
    }
    if let (Some(default), Some(max)) = (settings.pastes.default_expiry.0, settings.pastes.max_expiry.0) {
        ensure!(default <= max, "setting `pastes.default_expiry`: {default} is beyond `pastes.max_expiry`, {max}");
    }
    if let Some(period) = settings.api.proxy_cache {
        let is_valid = (Period::seconds(1)..=Period::seconds(60)).contains(&period) && period.0.subsec_nanos() == 0;
        ensure!(is_valid, "setting `api.proxy_cache`: {period} is not a whole number of seconds from 1 to 60");
    }
    settings.oidc.check()?;
    if settings.auth.require_login {
        ensure!(!settings.auth.sign_up, "setting `auth.sign_up` would let anyone past `auth.require_login`");
        ensure!(
            settings.api.proxy_cache.is_none(),
            "setting `api.proxy_cache` would let anyone past `auth.require_login`"
        );
    }
    let s3 = &settings.s3;
    let is_paired = s3.access_key_id.is_some() == s3.secret_access_key.is_some();
    ensure!(is_paired, "settings `s3.access_key_id` and `s3.secret_access_key` go together");
    ensure!(
        s3.pastes_bucket != s3.lake_bucket,
        "settings `s3.pastes_bucket` and `s3.lake_bucket` must differ, since analysts may read all of the lake's"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn load(file: &str, arguments: &[&str]) -> anyhow::Result<LoadedSettings> {
        let config = tempfile::NamedTempFile::new()?;
        std::fs::write(&config, file)?;
        let command = SettingsFlags::augment_args(clap::Command::new("spillway")).subcommand(clap::Command::new("up"));
        let start = ["spillway", "--config", config.path().to_str().unwrap()];
        let matches = with_set_flags(command).try_get_matches_from(start.iter().chain(arguments))?;
        SettingsFlags::from_arg_matches(&matches)?.settings(&matches, true)
    }

    #[test]
    fn flags_on_either_side_of_the_command_override_the_file() {
        let file = "[flows]\nconcurrency = 1\nqueue_records = 1\nmax_rejects = 1";
        let loaded = load(file, &["--set", "flows.concurrency=2", "up", "--set", "flows.queue_records=3"]).unwrap();
        let flows = loaded.settings.flows;
        assert_eq!((flows.concurrency.get(), flows.queue_records.get(), flows.max_rejects), (2, 3, 1));
        assert_eq!(loaded.sources.places["flows.concurrency"], "--set");
    }

    #[test]
    fn a_proxy_may_cache_for_whole_seconds_up_to_a_minute() {
        for (period, is_valid) in [("1s", true), ("1m", true), ("500ms", false), ("1500ms", false), ("61s", false)] {
            assert_eq!(load(&format!("api.proxy_cache = '{period}'"), &[]).is_ok(), is_valid, "{period}");
        }
    }

    #[test]
    fn a_required_login_goes_with_neither_open_sign_up_nor_a_proxys_cache() {
        let refusal = |other| load("auth.require_login = true", &["--set", other]).err().map(|error| error.to_string());
        assert_eq!(refusal("auth.sign_up=false"), None);
        assert!(refusal("auth.sign_up=true").unwrap().contains("`auth.sign_up`"));
        assert!(refusal("api.proxy_cache=5s").unwrap().contains("`api.proxy_cache`"));
        assert!(refusal("oidc.client_id=spillway").unwrap().contains("`oidc.issuer`"));
    }

    #[test]
    fn an_error_never_repeats_a_secret() {
        for file in [
            "s3.secret_access_key = hunter2",
            "s3.secret_access_key = ['hunter2']",
            "oidc.client_secret.hunter = 'hunter2'",
        ] {
            assert!(!format!("{:#}", load(file, &[]).err().unwrap()).contains("hunter2"));
        }
    }
}
