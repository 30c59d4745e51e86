//! A program that is about to run, shielded from the variables of whoever runs the tests.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::Process;

pub struct Command {
    /// The program, then its arguments.
    words: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    input: Vec<u8>,
    folder: Arc<TempDir>,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Command {
    pub fn new(program: impl Into<OsString>, folder: Arc<TempDir>) -> Self {
        Self { words: vec![program.into()], variables: Vec::new(), input: Vec::new(), folder }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Runs it through another program, such as `unshare`.
    pub fn behind(mut self, launcher: &[&str]) -> Self {
        self.words.splice(..0, launcher.iter().map(OsString::from));
        self
    }

    /// So that a fault which takes memory or time without bound ends this process, and not the machine.
    pub fn capped(self) -> Self {
        self.behind(&["prlimit", "--data=4294967296", "--cpu=300", "--core=0"])
    }

    /// Runs it with a clock that is off by so much, such as `+3d`. librdkafka cannot run so: its timed waits never end.
    pub fn with_clock(self, offset: &str) -> Self {
        faketime(offset).into_iter().fold(self, |command, (name, value)| command.env(name, value))
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub async fn finish(self) -> Outcome {
        self.spawn().finish().await
    }

    /// Its standard output.
    pub async fn succeeds(self) -> String {
        let mut process = self.spawn();
        let outcome = process.finish().await;
        assert!(outcome.status.success(), "a command ended with {}", outcome.status);
        String::from_utf8(outcome.stdout).unwrap()
    }

    /// Its standard error. A crash is no refusal.
    pub async fn fails(self) -> String {
        let mut process = self.spawn();
        let outcome = process.finish().await;
        assert!(matches!(outcome.status.code(), Some(1 | 2)), "a command ended with {}", outcome.status);
        outcome.stderr
    }

    /// For `status --json`, whose exit code must say whether it has problems.
    pub async fn status(self) -> Value {
        let Outcome { status, stdout, stderr } = self.finish().await;
        let printed: Value = serde_json::from_slice(&stdout).unwrap_or_else(|_| panic!("`status` said {stderr}"));
        let has_problems = printed["problems"].as_array().is_some_and(|problems| !problems.is_empty());
        assert_eq!(status.code(), Some(has_problems.into()), "{printed:#}");
        printed
    }

    /// Starts a service. `up` and `api` get a free port unless they name one, and are ready when this returns.
    pub async fn start(self) -> Process {
        let has = |wanted: &str| self.words.iter().any(|word| word == wanted);
        let (listens, has_address) = (has("up") || has("api"), has("--listen"));
        let command = if listens && !has_address { self.args(["--listen", "127.0.0.1:0"]) } else { self };
        let mut process = command.spawn();
        if listens {
            process.await_url().await;
        }
        process
    }

    pub fn spawn(self) -> Process {
        let files = self.folder.path().join(format!("process-{:016x}", rand::random::<u64>()));
        std::fs::write(files.with_extension("in"), &self.input).unwrap();
        let mut command = std::process::Command::new(&self.words[0]);
        let is_foreign = |name: &str| ["SPILLWAY_", "AWS_", "RUST_LOG"].iter().any(|prefix| name.starts_with(prefix));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_foreign)) {
            command.env_remove(name);
        }
        let child = (command.args(&self.words[1..]).current_dir(self.folder.path()))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("NO_PROXY", "127.0.0.1")
            .envs(self.variables)
            .stdin(Stdio::from(File::open(files.with_extension("in")).unwrap()))
            .stdout(File::create(files.with_extension("out")).unwrap())
            .stderr(File::create(files.with_extension("log")).unwrap())
            .spawn();
        let line = self.words.join(OsStr::new(" ")).display().to_string();
        Process::new(child.unwrap_or_else(|error| panic!("cannot run {line}: {error}")), line, files, self.folder)
    }
}

/// The variables that shift a process's clock. `faketime` itself would fork, and keep the signals.
pub fn faketime(offset: &str) -> [(&'static str, String); 5] {
    let ask = |_| std::process::Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
    // It fails if an earlier process with the same id left a semaphore behind, and each try has a new id.
    let mut answers = (0..100).map(ask).map(|asked| asked.expect("faketime, which compose/stack test installs"));
    let answer = answers.find(|answer| answer.status.success()).expect("faketime names its library");
    let library = String::from_utf8(answer.stdout).unwrap();
    [
        ("LD_PRELOAD", library.trim_end()),
        ("FAKETIME", offset),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
        ("NO_FAKE_STAT", "1"),
    ]
    .map(|(name, value)| (name, value.to_owned()))
}
