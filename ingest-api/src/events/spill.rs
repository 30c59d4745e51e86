//! Events that wait on disk for the log: a file for each batch, in a folder that any node of the install may drain.
//!
//! A file is its stamp on one line, then each record after its 32-bit little-endian length. These calls block.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use bytes::{Buf, Bytes};
use spillway_domain::install::{Install, Stamp};
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::{time, to_json};
use spillway_schemas::mark_resent;
use tempfile::NamedTempFile;

const FORMAT: u32 = 1;
const EXTENSION: &str = "events";
/// A file gets this suffix before it is sent, so that a node that finds it later knows its events may be in the log.
const TRIED: &str = "tried.events";

pub struct SpillFolder {
    path: PathBuf,
    stamp: Stamp,
    limit_bytes: u64,
}

/// A batch that this process alone is sending, for as long as it holds the lock.
pub struct Spilled {
    path: PathBuf,
    _lock: File,
    pub records: Vec<Bytes>,
}

impl SpillFolder {
    /// The folder is made when it is first needed.
    pub fn new(settings: &Settings, install: &Install) -> Self {
        let parent = settings.api.event_spill_dir.clone().unwrap_or_else(|| match settings.profile {
            Profile::Embedded => settings.data_dir.clone(),
            Profile::Cluster => std::env::temp_dir(),
        });
        Self {
            path: parent.join(format!("spilled-events-{}", install.id)),
            stamp: Stamp { format: FORMAT, install: install.id.clone() },
            limit_bytes: settings.api.event_spill_bytes.as_u64(),
        }
    }

    pub fn add(&self, records: &[Bytes]) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        // Events name users. This also fails on a folder that someone else has made under our name.
        fs::set_permissions(&self.path, Permissions::from_mode(0o700))?;
        let contents = self.pack(records);
        // A file that another node has just drained takes no room.
        let held: u64 = self.files()?.iter().map(|file| file.metadata().map_or(0, |it| it.len())).sum();
        if held + contents.len() as u64 > self.limit_bytes {
            return Err(io::Error::other("they have filled `api.event_spill_bytes`"));
        }
        let name = format!("{:020}-{:08x}.{EXTENSION}", time::now().as_microsecond(), rand::random::<u32>());
        self.write(self.path.join(name), &contents)
    }

    /// The oldest batch that no other process is sending. A file that cannot be read is left for the operator.
    pub fn oldest(&self) -> io::Result<Option<Spilled>> {
        for path in self.files()? {
            let mut file = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            match file.try_lock() {
                // The lock's previous holder may have sent or renamed the file.
                Ok(()) if file.metadata()?.nlink() == 0 || !path.try_exists()? => continue,
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => continue,
                Err(TryLockError::Error(error)) => return Err(error),
            }
            let mut contents = Vec::new();
            file.read_to_end(&mut contents)?;
            match self.unpack(contents.into()) {
                Ok(records) => return self.mark_tried(Spilled { path, _lock: file, records }).map(Some),
                Err(cause) => tracing::error!("cannot send the events in {}: {cause}", path.display()),
            }
        }
        Ok(None)
    }

    fn mark_tried(&self, batch: Spilled) -> io::Result<Spilled> {
        if batch.path.to_string_lossy().ends_with(TRIED) {
            return Ok(Spilled { records: batch.records.into_iter().map(mark_resent).collect(), ..batch });
        }
        let path = batch.path.with_extension(TRIED);
        fs::rename(&batch.path, &path)?;
        File::open(&self.path)?.sync_all()?;
        Ok(Spilled { path, ..batch })
    }

    /// Keeps on disk only the batch's records that are not known to be in the log.
    pub fn settle(&self, batch: Spilled, unsent: &[Bytes]) -> io::Result<()> {
        match unsent.len() {
            0 => fs::remove_file(batch.path),
            all if all == batch.records.len() => Ok(()),
            _ => self.write(batch.path, &self.pack(unsent)),
        }
    }

    fn write(&self, path: PathBuf, contents: &[u8]) -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(&self.path)?;
        draft.write_all(contents)?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        File::open(&self.path)?.sync_all()
    }

    /// Oldest first.
    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listed => listed?,
        };
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|it| it == EXTENSION));
        files.sort_unstable();
        Ok(files)
    }

    fn pack(&self, records: &[Bytes]) -> Vec<u8> {
        let mut contents = (to_json(&self.stamp) + "\n").into_bytes();
        for record in records {
            contents.extend((record.len() as u32).to_le_bytes());
            contents.extend_from_slice(record);
        }
        contents
    }

    fn unpack(&self, mut contents: Bytes) -> Result<Vec<Bytes>, String> {
        const CUT_SHORT: &str = "the file is cut short";
        let stamp = contents.split_to(contents.iter().position(|&byte| byte == b'\n').ok_or(CUT_SHORT)? + 1);
        self.stamp.check("the file", &stamp).map_err(|refusal| refusal.to_string())?;
        let mut records = Vec::new();
        while !contents.is_empty() {
            let length = contents.try_get_u32_le().ok().filter(|&length| length as usize <= contents.len());
            records.push(contents.split_to(length.ok_or(CUT_SHORT)? as usize));
        }
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use spillway_schemas::{Delivery, EventKind, EventRecord};

    use super::*;

    #[test]
    fn a_batch_has_one_sender_and_a_file_that_cannot_be_read_holds_up_no_other() {
        let parent = tempfile::tempdir().unwrap();
        let folder =
            SpillFolder::new(&Settings { data_dir: parent.path().into(), ..Settings::default() }, &Install::random());
        let records = [Bytes::from("one"), Bytes::new(), Bytes::from("three\n")];
        folder.add(&records).unwrap();
        let whole = folder.pack(&records);
        fs::write(folder.path.join("0-cut-short.events"), &whole[..whole.len() - 1]).unwrap();
        fs::write(folder.path.join("0-newer.events"), "{\"format\": 2}\n").unwrap();

        let batch = folder.oldest().unwrap().unwrap();
        assert_eq!(batch.records, records);
        assert!(folder.oldest().unwrap().is_none());
        folder.settle(batch, &records[2..]).unwrap();
        let rest = folder.oldest().unwrap().unwrap();
        assert_eq!(rest.records, records[2..]);
        folder.settle(rest, &[]).unwrap();
        assert_eq!(folder.files().unwrap().len(), 2);
    }

    #[test]
    fn a_batch_whose_sender_died_is_sent_again_as_resent() {
        let parent = tempfile::tempdir().unwrap();
        let folder =
            SpillFolder::new(&Settings { data_dir: parent.path().into(), ..Settings::default() }, &Install::random());
        let first = EventRecord::new("id", EventKind::Read, 0);
        folder.add(&[first.encode()]).unwrap();

        assert_eq!(folder.oldest().unwrap().unwrap().records, [first.encode()]);
        let resent = EventRecord { delivery: Delivery::Resent, ..first };
        assert_eq!(folder.oldest().unwrap().unwrap().records, [resent.encode()]);
    }
}
