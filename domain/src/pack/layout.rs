//! A pack's bytes: a table of contents, then the bodies in its order. Erasing moves no body, so places stay true.

use std::fmt::Display;
use std::ops::Range;

use bytes::{BufMut, Bytes};

use crate::paste::PasteKey;
use crate::{StoreError, StoreResult, check_format};

pub const MAX_ENTRIES: usize = 2048;
/// The bodies of one pack together, unless they are files. In S3, erasing one of them writes them all again.
pub const MAX_BODY_BYTES: usize = 4 << 20;
/// Reading this much of a pack gets its whole table of contents.
pub const MAX_TOC_BYTES: u32 = toc_bytes(MAX_ENTRIES) as u32;

const MAGIC: &[u8; 8] = b"spillway";
const FORMAT: u32 = 1;
/// The magic, the format and the number of entries.
const HEADER_BYTES: usize = 16;
const COUNT_AT: usize = 12;
const KEY_BYTES: usize = 7;
/// A key and a size.
const ENTRY_BYTES: usize = KEY_BYTES + 4;
const CHECKSUM_BYTES: usize = 16;
/// Each entry has one of these marks. They change in place, so the checksum leaves them out, and they are far apart.
const PRESENT: u8 = 0x00;
const ERASED: u8 = 0xe5;

const fn marks_start(entries: usize) -> usize {
    HEADER_BYTES + entries * ENTRY_BYTES + CHECKSUM_BYTES
}

const fn toc_bytes(entries: usize) -> usize {
    marks_start(entries) + entries
}

/// A pack of these bodies. A paste with no body gets an entry that says that it is erased.
pub fn encode(bodies: &[(PasteKey, Option<&[u8]>)]) -> Bytes {
    assert!(bodies.len() <= MAX_ENTRIES, "a pack has at most {MAX_ENTRIES} entries");
    let present = || bodies.iter().filter_map(|(_, body)| *body);
    let mut pack = Vec::with_capacity(toc_bytes(bodies.len()) + present().map(<[u8]>::len).sum::<usize>());
    pack.put_slice(MAGIC);
    pack.put_u32_le(FORMAT);
    pack.put_u32_le(bodies.len() as u32);
    for (key, body) in bodies {
        pack.put_slice(key.as_str().as_bytes());
        pack.put_u32_le(body.unwrap_or_default().len() as u32);
    }
    pack.extend(checksum(&pack[COUNT_AT..]));
    pack.extend(bodies.iter().map(|(_, body)| if body.is_some() { PRESENT } else { ERASED }));
    present().for_each(|body| pack.put_slice(body));
    pack.into()
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash is twice as long")
}

/// A pack's table of contents.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Toc {
    pub entries: Vec<TocEntry>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TocEntry {
    pub key: PasteKey,
    pub range: Range<u32>,
    pub is_erased: bool,
}

impl Toc {
    /// From a pack's first [`MAX_TOC_BYTES`] or more. `None` if they are damaged. A newer format is refused.
    pub fn decode(pack: impl Display, bytes: &[u8]) -> StoreResult<Option<Self>> {
        let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let (true, Some(format), Some(count)) = (bytes.starts_with(MAGIC), number(MAGIC.len()), number(COUNT_AT))
        else {
            return Ok(None);
        };
        let entries = decode_entries(bytes, count as usize);
        // A newer format has another layout and a small number. Any other wrong number is damage.
        if entries.is_none() && format <= u8::MAX.into() {
            check_format(format_args!("the pack {pack}"), format, FORMAT)?;
        }
        Ok(entries.filter(|_| format == FORMAT).map(|entries| Self { entries }))
    }

    /// As [`Self::decode`], for a caller that cannot go on without it.
    pub fn decode_sound(pack: impl Display, bytes: &[u8]) -> StoreResult<Self> {
        let damaged = || StoreError::refused(format!("the pack {pack} is damaged: run `spillway check --repair`"));
        Self::decode(&pack, bytes)?.ok_or_else(damaged)
    }

    /// The edit that erases some pastes. It includes those that are marked already, since an edit can be cut short.
    /// `pack` is the whole of it: a mark has no checksum, so only the zeros of an earlier erasure let its body be cut off.
    pub fn erase(&self, pack: &[u8], is_gone: impl Fn(PasteKey) -> bool) -> Edit {
        let count = self.entries.len();
        let mut edit = Edit { marks: Vec::new(), zeros: Vec::new(), len: toc_bytes(count) as u32 };
        for (index, TocEntry { key, range, is_erased }) in self.entries.iter().enumerate() {
            if is_gone(*key) {
                edit.marks.push((marks_start(count) + index) as u32);
                match edit.zeros.last_mut() {
                    Some(run) if run.end == range.start => run.end = range.end,
                    _ => edit.zeros.extend((!range.is_empty()).then(|| range.clone())),
                }
            } else if !is_erased
                || pack.iter().take(range.end as usize).skip(range.start as usize).any(|&byte| byte != 0)
            {
                edit.len = range.end;
            }
        }
        edit.zeros.retain(|run| run.start < edit.len);
        edit
    }
}

fn decode_entries(bytes: &[u8], count: usize) -> Option<Vec<TocEntry>> {
    let (checked, rest) = bytes.get(..toc_bytes(count))?.split_at(marks_start(count) - CHECKSUM_BYTES);
    let marks = rest.strip_prefix(&checksum(&checked[COUNT_AT..]))?;
    let mut end = toc_bytes(count) as u32;
    let entry = |(bytes, &mark): (&[u8], &u8)| {
        let (key, size) = bytes.split_at(KEY_BYTES);
        let range = end..end.checked_add(u32::from_le_bytes(size.try_into().ok()?))?;
        end = range.end;
        let is_erased = matches!(mark, PRESENT | ERASED).then_some(mark == ERASED)?;
        Some(TocEntry { key: str::from_utf8(key).ok()?.parse().ok()?, range, is_erased })
    };
    checked[HEADER_BYTES..].chunks_exact(ENTRY_BYTES).zip(marks).map(entry).collect()
}

/// What erasing changes in a pack. Edits of one pack give the same bodies in any order.
#[derive(Debug)]
pub struct Edit {
    /// The bytes to set to [`Edit::MARK`].
    pub marks: Vec<u32>,
    pub zeros: Vec<Range<u32>>,
    /// Nothing past this length is needed any more.
    pub len: u32,
}

impl Edit {
    pub const MARK: u8 = ERASED;

    pub fn apply(&self, pack: &[u8]) -> Bytes {
        let mut edited = pack[..pack.len().min(self.len as usize)].to_vec();
        self.marks.iter().for_each(|&at| edited[at as usize] = Self::MARK);
        for run in &self.zeros {
            edited.iter_mut().take(run.end as usize).skip(run.start as usize).for_each(|byte| *byte = 0);
        }
        edited.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn key(number: usize) -> PasteKey {
        format!("{number:07}").parse().unwrap()
    }

    fn toc(pack: &[u8]) -> Toc {
        Toc::decode_sound("p", pack).unwrap()
    }

    #[test]
    fn the_layout_is_as_the_manual_gives_it() {
        let pack = encode(&[(key(1), Some(b"text")), (key(2), None)]);
        let listed = b"spillway\x01\0\0\0\x02\0\0\x000000001\x04\0\0\x000000002\0\0\0\0";
        assert_eq!(pack, [listed, &blake3::hash(&listed[12..]).as_bytes()[..16], b"\0\xe5text"].concat());
    }

    #[test]
    fn any_damage_to_the_table_of_contents_is_noticed_and_a_newer_format_is_refused() {
        let pack = encode(&[(key(1), Some(b"text")), (key(2), None)]);
        for at in 0..toc_bytes(2) {
            let mut damaged = pack.to_vec();
            damaged[at] ^= 2;
            assert_eq!([Toc::decode("p", &damaged), Toc::decode("p", &pack[..at])], [Ok(None), Ok(None)], "{at}");
        }
        let refusal = Toc::decode("p", b"spillway\x02\0\0\0\0\0\0\0").unwrap_err().to_string();
        assert!(refusal.starts_with("the pack p has format version 2"), "{refusal}");
    }

    #[test]
    fn a_damaged_mark_costs_no_body() {
        let mut pack = encode(&[(key(1), Some(b"gone")), (key(2), Some(b"kept"))]).to_vec();
        pack[marks_start(2) + 1] = ERASED;
        assert!(toc(&pack).erase(&pack, |it| it == key(1)).apply(&pack).ends_with(b"\0\0\0\0kept"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Each paste has a size, and the round in which it is erased. Its text is its number, over and over.
        #[test]
        fn erasing_leaves_the_other_bodies_in_place_and_nothing_else(
            pastes in prop::collection::vec((0..20_usize, 0..4_u8), 0..12),
        ) {
            let texts: Vec<_> = pastes.iter().enumerate().map(|(n, (size, _))| vec![n as u8 + 1; *size]).collect();
            let mut pack = encode(&texts.iter().enumerate().map(|(n, text)| (key(n), Some(&text[..]))).collect::<Vec<_>>());
            for round in 0..4 {
                let is_gone = |gone| (0..pastes.len()).any(|n| key(n) == gone && pastes[n].1 == round);
                pack = toc(&pack).erase(&pack, is_gone).apply(&pack);
                let mut expected = pack[..toc_bytes(pastes.len())].to_vec();
                for ((entry, text), (_, erased_in)) in toc(&pack).entries.iter().zip(&texts).zip(&pastes) {
                    prop_assert_eq!(entry.is_erased, *erased_in <= round);
                    if !entry.is_erased {
                        expected.resize(entry.range.start as usize, 0);
                        expected.extend(text);
                    }
                }
                prop_assert_eq!(&pack, &expected);
            }
        }
    }
}
