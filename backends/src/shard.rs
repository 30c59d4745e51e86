//! Spreads names over folders and partitions.

/// Which of `shards` a name belongs in. Part of the stored formats, so the hash never changes.
pub fn shard_of(name: &str, shards: u16) -> u16 {
    let [low, high, ..] = *blake3::hash(name.as_bytes()).as_bytes();
    u16::from_le_bytes([low, high]) % shards
}
