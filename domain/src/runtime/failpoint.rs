//! Named points between the steps of write, persist, commit, erase and upkeep, where tests stop a process.
//!
//! A debug build with the feature `failpoints`, which only tests turn on, reads `SPILLWAY_FAILPOINT=NAME=ACTION[@N]`
//! and acts the Nth time that it reaches NAME (by default the first). `crash` kills the process and `stall` stops it
//! until SIGCONT. No other build holds any of this.

pub const VARIABLE: &str = "SPILLWAY_FAILPOINT";

macro_rules! failpoints {
    ($($(#[$doc:meta])* $point:ident = $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Failpoint {
            $($(#[$doc])* $point,)*
        }

        impl Failpoint {
            pub const ALL: &[Self] = &[$(Self::$point,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$point => $name,)*
                }
            }
        }
    };
}

failpoints! {
    WriteKeyTaken = "write.key_taken",
    /// An upload's or an edit's files are in a pack, and nothing refers to them.
    WriteFilesStored = "write.files_stored",
    WriteAppended = "write.appended",
    WriteIndexed = "write.indexed",
    /// An upload's `Idempotency-Key` is claimed, and the reply is not sent.
    WriteClaimed = "write.claimed",
    /// An edit has its row, and its paste's head does not name it.
    EditIndexed = "edit.indexed",
    EditSettled = "edit.settled",
    /// A revision is out of its paste's head, and the reply is not sent.
    EditDeleted = "edit.deleted",
    RemoveQueued = "remove.queued",
    RemoveWritten = "remove.written",
    /// A `delete` event is in the log, and still in the outbox.
    RemoveEventAppended = "remove.event_appended",
    /// The paste writer knows that a paste has its row, and has begun no pack for it.
    PersistIndexed = "persist.indexed",
    PersistBegun = "persist.begun",
    /// The paste writer has found which of a draft's pastes are alive, and has written no body.
    PersistChecked = "persist.checked",
    /// A pack is complete, and no row names it.
    PersistStored = "persist.stored",
    PersistPlaced = "persist.placed",
    /// A whole batch is stored, and its offsets are not committed.
    PersistFinished = "persist.finished",
    CommitRejectsLanded = "commit.rejects_landed",
    CommitFilesWritten = "commit.files_written",
    /// The table's offsets were as the batch expects, and the commit is not written.
    CommitFenceChecked = "commit.fence_checked",
    CommitLanded = "commit.landed",
    /// A replay's new rows are written, and the old ones are still the table's.
    ReplayFilesWritten = "replay.files_written",
    /// Broken commits are blanked, and the table does not say what it lacks.
    RepairBlanked = "repair.blanked",
    /// The table records what the repair took out, and nothing is rebuilt yet.
    RepairCutOut = "repair.cut_out",
    EraseTrimmed = "erase.trimmed",
    /// An expired paste's removal is recorded, and its body is untouched.
    EraseMarked = "erase.marked",
    /// One pack is edited, and others may hold the same paste.
    ErasePack = "erase.pack",
    EraseObject = "erase.object",
    EraseRow = "erase.row",
    /// A backup or a restore has written one more file of the lake, page of the index, run of records, or pack.
    BackupFileCopied = "backup.file_copied",
    BackupEntriesCopied = "backup.entries_copied",
    BackupRecordsCarried = "backup.records_carried",
    BackupPackCopied = "backup.pack_copied",
    /// A pass is whole, and one part of the earlier backup is deleted.
    BackupReplacing = "backup.replacing",
    RollupFilesWritten = "rollup.files_written",
    CompactFilesWritten = "compact.files_written",
    /// All of a snapshot's files are copied, and it has no manifest.
    SnapshotCopied = "snapshot.copied",
    /// A table's newest version names nobody, and its history is as it was.
    ForgetRewritten = "forget.rewritten",
    /// A table's log is cut, and the files of its earlier versions are still there.
    ForgetLogCut = "forget.log_cut",
    /// A snapshot's file is replaced, and the manifest accepts both the old file and the new.
    ForgetSnapshotFile = "forget.snapshot_file",
}

impl Failpoint {
    #[inline]
    pub fn reach(self) {
        #[cfg(all(feature = "failpoints", debug_assertions))]
        armed::reach(self);
    }
}

/// Whether the process was told to commit without the fence, by adding `,unfenced` to the variable. It is how the
/// fault harness shows that it can fail.
#[inline]
pub fn is_unfenced() -> bool {
    cfg!(all(feature = "failpoints", debug_assertions))
        && std::env::var(VARIABLE).is_ok_and(|plan| plan.split(',').any(|part| part == "unfenced"))
}

#[cfg(all(feature = "failpoints", debug_assertions))]
mod armed {
    use std::process::{self, Command};
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::{Failpoint, VARIABLE};

    struct Plan {
        point: Failpoint,
        signal: &'static str,
        on_visit: u64,
    }

    static PLAN: LazyLock<Option<Plan>> = LazyLock::new(|| std::env::var(VARIABLE).ok()?.split(',').find_map(parse));
    static VISITS: AtomicU64 = AtomicU64::new(0);

    fn parse(text: &str) -> Option<Plan> {
        let (name, action) = text.split_once('=')?;
        let (action, on_visit) = action.split_once('@').unwrap_or((action, "1"));
        let signal = match action {
            "crash" => "KILL",
            "stall" => "STOP",
            _ => return None,
        };
        let point = *Failpoint::ALL.iter().find(|point| point.name() == name)?;
        Some(Plan { point, signal, on_visit: on_visit.parse().ok()? })
    }

    pub fn reach(point: Failpoint) {
        if let Some(plan) = PLAN.as_ref().filter(|plan| plan.point == point)
            && VISITS.fetch_add(1, Ordering::Relaxed) + 1 == plan.on_visit
        {
            eprintln!("reached failpoint {}", point.name());
            let kill = format!("kill -{} {}", plan.signal, process::id());
            Command::new("sh").args(["-c", &kill]).status().expect("a shell to send the signal");
        }
    }
}
