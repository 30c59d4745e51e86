//! Copies of this program that run users' SQL. DataFusion counts little of the memory that a query can take (none of
//! `repeat` or `||`), and cannot be interrupted within a function or while it plans. A process can be measured and
//! ended, and takes nothing with it when it aborts.

use std::os::unix::process::parent_id;
use std::time::Duration;
use std::{env, fs, io, process, thread};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use spillway_domain::install::Install;
use spillway_domain::runtime::priority;
use spillway_domain::settings::Settings;
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::{Lake, LakeResult};

/// How often a watchdog looks. In this time a thread can fill some tens of megabytes.
pub(crate) const CHECK_EVERY: Duration = Duration::from_millis(5);
/// Passes the parent's id, as the parent may die before the child asks. A `SPILLWAY_` name would be read as a setting.
const PARENT_VARIABLE: &str = "PARENT_PROCESS_ID";

/// What a child is told of its install: enough to read the lake, and no secret of any other store.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ChildConfig {
    pub settings: Settings,
    install_id: String,
}

impl ChildConfig {
    pub fn new(settings: &Settings, install: &Install) -> Self {
        let Settings { profile, data_dir, s3, sql, flows, .. } = settings.clone();
        let settings = Settings { profile, data_dir, s3, sql, flows, ..Settings::default() };
        Self { settings, install_id: install.id.clone() }
    }

    pub fn lake(&self) -> LakeResult<Lake> {
        let mut install = Install::random();
        install.id.clone_from(&self.install_id);
        Lake::new(&self.settings, &install)
    }
}

/// One of this program's hidden commands. The child is killed when its handle is dropped.
pub(crate) fn command(name: &str) -> Command {
    // This names the running program even once an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg(name).env("RUST_LOG", "off").env("TOKIO_WORKER_THREADS", "1");
    command.env(PARENT_VARIABLE, process::id().to_string());
    // In its own process group, the child does not get the Ctrl-C that makes its parent drain.
    command.process_group(0).kill_on_drop(true);
    command
}

/// Spawns from a background thread, so the child has a low priority even for the 10 ms that loading the program takes.
pub(crate) async fn spawn(mut command: Command) -> io::Result<Child> {
    let (runtime, (started, child)) = (Handle::current(), oneshot::channel());
    thread::Builder::new().name("spawner".into()).spawn(move || {
        priority::lower_priority();
        let _in_runtime = runtime.enter();
        // If nobody waits any more, the child is dropped.
        started.send(command.spawn()).ok();
    })?;
    child.await.map_err(io::Error::other)?
}

/// In the child: if the machine runs out of memory, it is killed before its parent.
pub(crate) fn prefer_for_oom_kill() {
    // Some sandboxes have no such file, and the watchdog works without it.
    fs::write("/proc/self/oom_score_adj", "1000").ok();
}

/// In the child: tells when the process that started it has been killed, after which nobody wants its work.
pub(crate) fn orphan_check() -> impl Fn() -> bool {
    let parent = env::var(PARENT_VARIABLE).ok().and_then(|id| id.parse().ok());
    move || parent != Some(parent_id())
}

/// This process's memory in bytes, not counting the program's code.
pub(crate) fn memory_in_use() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    kibibytes.and_then(|it| it.trim().parse::<u64>().ok()).unwrap_or(0) * 1024
}

pub(crate) fn cpu_time() -> Duration {
    let micros =
        getrusage(UsageWho::RUSAGE_SELF).map_or(0, |it| (it.user_time() + it.system_time()).num_microseconds());
    Duration::from_micros(micros.unsigned_abs())
}
