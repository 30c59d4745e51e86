//! Where each file is in the folder of blobs.

use std::path::{Path, PathBuf};
use std::{fs, io};

use spillway_domain::pack::{Hour, PackName};
use spillway_domain::stores::blobs::Object;

use crate::embedded::files::unless_missing;
use crate::shard::shard_of;

const SUBFOLDERS_OF_SINGLES: u16 = 64;

#[derive(Clone)]
pub struct BlobPaths(pub PathBuf);

impl BlobPaths {
    pub fn object(&self, object: Object) -> PathBuf {
        match object {
            Object::Pack(pack) => self.0.join(format!("packs/{pack}")),
            // The key is in hexadecimal, since keys may differ by case alone and some file systems ignore case.
            Object::Single(key) => {
                let name = key.as_str().bytes().fold(0, |name, byte| name << 8 | u64::from(byte));
                self.0.join(format!("{:02x}/{name:014x}", shard_of(key.as_str(), SUBFOLDERS_OF_SINGLES)))
            }
        }
    }

    pub fn drafts(&self) -> PathBuf {
        self.0.join("drafts")
    }

    pub fn draft(&self, pack: PackName) -> PathBuf {
        self.drafts().join(format!("{}_{}", pack.hour, pack.file_name()))
    }

    /// The drafts are listed first: a draft that is completed meanwhile is then in its hour's folder.
    pub fn packs_and_drafts(&self, hour: Hour) -> io::Result<Vec<PackName>> {
        let (drafts, prefix) = (names_in(&self.drafts())?, format!("{hour}_"));
        let mut packs = self.packs(hour)?;
        packs.extend(drafts.iter().filter_map(|name| PackName::parse(hour, name.strip_prefix(&prefix)?)));
        packs.sort_unstable();
        packs.dedup();
        Ok(packs)
    }

    pub fn packs(&self, hour: Hour) -> io::Result<Vec<PackName>> {
        let names = names_in(&self.0.join(format!("packs/{hour}")))?;
        Ok(names.iter().filter_map(|name| PackName::parse(hour, name)).collect())
    }

    pub fn hours(&self) -> io::Result<Vec<Hour>> {
        Ok(names_in(&self.0.join("packs"))?.iter().filter_map(|name| Hour::parse(name)).collect())
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}
