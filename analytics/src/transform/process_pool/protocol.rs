//! What a worker and a process say to each other: messages of JSON, each followed by any number of Arrow batches.

use std::io;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::forget::Aliases;
use crate::transform::plan::{PlanSource, SelectError};

/// The command of this same program that calls `serve`.
pub const COMMAND: &str = "flow-runner";

/// The exit codes of a process that a request has ended.
pub(super) const OUT_OF_MEMORY: i32 = 71;
pub(super) const OUT_OF_TIME: i32 = 72;
pub(super) const PANICKED: i32 = 73;

/// A hash of a plan's source.
pub(super) type PlanKey = [u8; 32];

/// The first message is a `ChildConfig`, which gets no reply. Each later message is a request, and gets one.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Plan {
        key: PlanKey,
        source: PlanSource,
    },
    /// Followed by one batch of rows.
    Select {
        key: PlanKey,
        max_bytes: usize,
        cpu_time: Duration,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub outcome: Outcome,
    /// The process has too little memory left for another request.
    pub is_exhausted: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Outcome {
    /// Followed by an empty batch that carries the output schema.
    Planned(Aliases),
    /// The CPU time that the run took. Followed by the results.
    Selected(Duration),
    Refused(SelectError),
    /// The lookups cannot be read for now.
    Outage(String),
    /// The lookups cannot be read until an operator acts.
    Unreadable(String),
    Damaged(String),
}

pub(super) async fn send(
    socket: &mut UnixStream,
    message: &impl Serialize,
    batches: Vec<RecordBatch>,
) -> io::Result<()> {
    write_frame(socket, &serde_json::to_vec(&(message, batches.len()))?).await?;
    for batch in batches {
        let encode = || {
            let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
            writer.write(&batch)?;
            writer.into_inner()
        };
        write_frame(socket, &encode().map_err(io::Error::other)?).await?;
    }
    Ok(())
}

pub(super) async fn receive<T: DeserializeOwned>(socket: &mut UnixStream) -> io::Result<(T, Vec<RecordBatch>)> {
    let (message, count): (T, usize) = serde_json::from_slice(&read_frame(socket).await?)?;
    let mut batches = Vec::new();
    for _ in 0..count {
        let mut frame = Buffer::from_vec(read_frame(socket).await?);
        let batch = StreamDecoder::new().decode(&mut frame).map_err(io::Error::other)?;
        batches.push(batch.ok_or_else(|| io::Error::other("a frame holds no batch"))?);
    }
    Ok((message, batches))
}

async fn write_frame(socket: &mut UnixStream, bytes: &[u8]) -> io::Result<()> {
    socket.write_u32(bytes.len().try_into().map_err(io::Error::other)?).await?;
    socket.write_all(bytes).await
}

async fn read_frame(socket: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; socket.read_u32().await? as usize];
    socket.read_exact(&mut bytes).await?;
    Ok(bytes)
}
