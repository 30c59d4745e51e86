//! The worker's handle on one process of the pool. Dropping the handle kills the process.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use arrow::array::RecordBatch;
use nix::libc::{SIGABRT, SIGSEGV};
use spillway_domain::settings::Flows;
use spillway_domain::{Cause, StoreError};
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::timeout;

use super::protocol::{COMMAND, OUT_OF_MEMORY, OUT_OF_TIME, Outcome, PANICKED, PlanKey, Reply, Request, receive, send};
use crate::sql::child_process::{self, ChildConfig};
use crate::transform::plan::SelectError;
use crate::{LakeError, LakeResult};

/// A child enforces its own CPU time limit. This wall-clock limit covers a child that gets no CPU at all.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);
/// How long a child may take to exit after its socket closes.
const EXIT_WITHIN: Duration = Duration::from_secs(10);

pub(super) struct ProcessHandle {
    child: Child,
    socket: UnixStream,
    limits: Flows,
    pub planned: HashSet<PlanKey>,
    is_exhausted: bool,
}

impl ProcessHandle {
    pub async fn start(config: &ChildConfig) -> LakeResult<Self> {
        let starting = async {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let mut command = child_process::command(COMMAND);
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
            let child = child_process::spawn(command).await?;
            ours.set_nonblocking(true)?;
            let mut socket = UnixStream::from_std(ours)?;
            send(&mut socket, config, Vec::new()).await?;
            let limits = config.settings.flows.clone();
            io::Result::Ok(Self { child, socket, limits, planned: HashSet::new(), is_exhausted: false })
        };
        starting.await.map_err(unavailable)
    }

    pub fn is_usable(&mut self) -> bool {
        !self.is_exhausted && matches!(self.child.try_wait(), Ok(None))
    }

    /// If the request ends the process, that is its outcome.
    pub async fn call(&mut self, request: &Request, rows: Vec<RecordBatch>) -> LakeResult<(Outcome, Vec<RecordBatch>)> {
        self.is_exhausted = true;
        let exchange = async {
            send(&mut self.socket, request, rows).await?;
            receive::<Reply>(&mut self.socket).await
        };
        match timeout(LONGEST_WAIT.max(self.limits.timeout.0), exchange).await.map_err(unavailable)? {
            Ok((Reply { outcome: Outcome::Outage(cause), .. }, _)) => Err(LakeError::unavailable(cause)),
            Ok((Reply { outcome: Outcome::Unreadable(cause), .. }, _)) => Err(StoreError::refused(cause).into()),
            Ok((Reply { outcome: Outcome::Damaged(cause), .. }, _)) => Err(LakeError::damaged(cause)),
            Ok((Reply { outcome, is_exhausted }, batches)) => {
                self.is_exhausted = is_exhausted;
                Ok((outcome, batches))
            }
            Err(broken) => {
                let status = timeout(EXIT_WITHIN, self.child.wait()).await.map_err(|_| unavailable(broken))?;
                Ok((Outcome::Refused(SelectError::OverLimit(self.cause_of(status.map_err(unavailable)?)?)), Vec::new()))
            }
        }
    }

    /// A signal from outside is no fault of the query's.
    fn cause_of(&self, status: ExitStatus) -> LakeResult<String> {
        let Flows { memory, timeout, .. } = &self.limits;
        Ok(match (status.code(), status.signal()) {
            (Some(OUT_OF_TIME), _) => format!("the query takes longer than the {timeout} of `flows.timeout`"),
            // An allocation that the kernel refuses aborts the process.
            (Some(OUT_OF_MEMORY), _) | (_, Some(SIGABRT)) => {
                format!("the query needs more memory than the {memory} of `flows.memory`")
            }
            (Some(PANICKED), _) | (_, Some(SIGSEGV)) => "the engine fails on the query".into(),
            _ => return Err(unavailable(format!("it ended with {status}"))),
        })
    }
}

fn unavailable(cause: impl Into<Cause>) -> LakeError {
    StoreError::unavailable("the process that runs flows' queries", cause).into()
}
