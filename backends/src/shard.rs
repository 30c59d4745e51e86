//! Spreads names over folders and partitions.

/// Which of `shards` a name belongs in. Part of the stored formats, so the hash never changes.
pub fn shard_of(name: &str, shards: u16) -> u16 {
    let [low, high, ..] = *blake3::hash(name.as_bytes()).as_bytes();
    u16::from_le_bytes([low, high]) % shards
}

#[cfg(test)]
mod tests {
    use super::*;

    /// BLAKE3's hash of nothing starts with the bytes `af 13`, and that of "abc" with `64 37`.
    #[test]
    fn a_shard_is_the_first_two_bytes_of_the_hash_in_little_endian_modulo_the_count() {
        assert_eq!([1, 64, 4096, u16::MAX].map(|shards| shard_of("", shards)), [0, 0x2f, 0x3af, 0x13af]);
        assert_eq!([256, 4096].map(|shards| shard_of("abc", shards)), [0x64, 0x764]);
    }
}
