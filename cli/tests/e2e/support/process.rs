//! A running process. Dropping it kills it, and shows the end of its log if the test is failing.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::{Client, Outcome, PATIENCE, until};

const LINES_SHOWN: usize = 40;
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// One that listens is also a [`Client`] of itself.
pub struct Process {
    child: Child,
    command_line: String,
    files: PathBuf,
    client: Option<Client>,
    _folder: Arc<TempDir>,
}

impl Process {
    pub(super) fn new(child: Child, command_line: String, files: PathBuf, folder: Arc<TempDir>) -> Self {
        Self { child, command_line, files, client: None, _folder: folder }
    }

    pub(super) async fn await_url(&mut self) {
        self.until("it prints its URL", |it| it.has_ended() || it.stdout().contains(&b'\n')).await;
        let stdout = String::from_utf8(self.stdout()).unwrap();
        let url = stdout.lines().next().and_then(|line| line.split(' ').next_back());
        self.client = Some(Client::new(url.expect("the process to listen rather than end")));
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> Vec<u8> {
        std::fs::read(self.files.with_extension("out")).unwrap()
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.files.with_extension("log")).unwrap()).into_owned()
    }

    pub async fn logs(&self, text: &str) {
        until(&format!("the log says {text:?}"), async || self.log().contains(text)).await;
    }

    /// `TERM`, `INT`, `STOP` or `CONT`.
    pub fn signal(&mut self, name: &str) {
        assert!(!self.has_ended(), "the process has ended, so it cannot get SIG{name}");
        let kill = format!("kill -{name} {}", self.id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Whether SIGSTOP holds it.
    pub fn is_stalled(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id()));
        status.is_ok_and(|status| status.contains("State:\tT"))
    }

    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        kib.unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn children(&self) -> Vec<u32> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        let ids = threads.filter_map(|thread| std::fs::read_to_string(thread.unwrap().path().join("children")).ok());
        ids.collect::<String>().split_whitespace().map(|id| id.parse().unwrap()).collect()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn finish(&mut self) -> Outcome {
        self.until("it ends", Self::has_ended).await;
        Outcome { status: self.child.wait().unwrap(), stdout: self.stdout(), stderr: self.log() }
    }

    /// SIGTERM, after which it must exit with 0.
    pub async fn stop(mut self) {
        self.signal("TERM");
        let status = self.finish().await.status;
        assert!(status.success(), "after SIGTERM it ended with {status}");
    }

    /// SIGKILL, which must be what ends it.
    pub fn kill(mut self) {
        assert!(!self.has_ended(), "the process ended by itself");
    }

    async fn until(&mut self, what: &str, holds: impl Fn(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            assert!(Instant::now() < deadline, "waited {PATIENCE:?} until {what}: {}", self.command_line);
            sleep(LOOK_EVERY).await;
        }
    }
}

impl Deref for Process {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().expect("only `up` and `api` take requests")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("a child can be killed");
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- {}\n{}", self.command_line, lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n"));
        }
    }
}
