//! The services of `compose/stack`.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Mutex;

use tempfile::TempDir;

use super::command::faketime;
use super::repository;

pub enum Stack {
    /// Other tests are using it, so nothing may stop it.
    Shared(PathBuf),
    Own(TempDir),
}

impl Stack {
    pub fn shared() -> Self {
        let folder = std::env::var_os("SPILLWAY_TEST_STACK");
        Self::Shared(folder.expect("SPILLWAY_TEST_STACK, which compose/stack test sets").into())
    }

    /// Takes half a minute.
    pub async fn own() -> Self {
        Self::own_with(|_| {}).await
    }

    /// `prepare` may put data into its folder first.
    pub async fn own_with(prepare: impl FnOnce(&Path)) -> Self {
        let stack = Self::Own(TempDir::with_prefix("spillway-e2e-stack.").unwrap());
        prepare(stack.folder());
        stack.control("up", &[]).await;
        stack
    }

    /// The options override those of the script, until a service is started again.
    pub async fn own_with_java_options(options: &str) -> Self {
        let stack = Self::Own(TempDir::with_prefix("spillway-e2e-stack.").unwrap());
        let mut up = stack.script("up", &[]);
        up.env("_JAVA_OPTIONS", options);
        stack.run(up).await;
        stack
    }

    pub fn settings_file(&self) -> PathBuf {
        self.folder().join("spillway.toml")
    }

    /// `kafka`, `s3` or `cassandra`, with SIGKILL.
    pub async fn kill(&self, service: &str) {
        self.control("kill", &[service]).await;
    }

    /// Starts whatever is not running, and returns when all of it answers.
    pub async fn restore(&self) {
        self.control("up", &[]).await;
    }

    /// Kills a service, and starts it with a clock that is off by so much, such as `+3d`.
    pub async fn restart_with_clock(&self, service: &str, offset: &str) {
        self.kill(service).await;
        let mut start = self.script("start", &[service]);
        start.envs(faketime(offset));
        self.run(start).await;
    }

    async fn control(&self, action: &str, arguments: &[&str]) {
        self.run(self.script(action, arguments)).await;
    }

    async fn run(&self, script: std::process::Command) {
        assert!(matches!(self, Self::Own(_)), "other tests are using the shared stack");
        let mut command = tokio::process::Command::from(script);
        let Output { status, stderr, .. } = command.output().await.unwrap();
        assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    }

    fn script(&self, action: &str, arguments: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new(repository().join("compose/stack"));
        command.arg(action).arg(self.folder()).args(arguments);
        command
    }

    pub fn folder(&self) -> &Path {
        match self {
            Self::Shared(folder) => folder,
            Self::Own(folder) => folder.path(),
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if matches!(self, Self::Own(_)) {
            // These three are slow to stop by themselves, and their data is about to go.
            let kills = ["kafka", "s3", "cassandra"].map(|service| self.script("kill", &[service]));
            for mut command in kills.into_iter().chain([self.script("down", &[])]) {
                if let Err(error) = command.output() {
                    eprintln!("cannot run {command:?}: {error}");
                }
            }
        }
    }
}

/// A loopback address where nothing listens. Linux may offer one twice before its server has bound it.
pub fn free_address() -> SocketAddr {
    static GIVEN: Mutex<BTreeSet<SocketAddr>> = Mutex::new(BTreeSet::new());
    let offer = |_| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    (0..u16::MAX).map(offer).find(|&address| GIVEN.lock().unwrap().insert(address)).unwrap()
}
