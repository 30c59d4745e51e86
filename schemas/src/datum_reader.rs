//! Reads Avro's binary encoding in place.

use crate::READABLE_MICROS;

/// What is left of a record in Avro's binary encoding. Each method gives `None` if its value is not valid.
pub struct Datum<'a>(pub &'a [u8]);

impl<'a> Datum<'a> {
    pub fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0u64;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                let overflows = shift == 63 && byte > 1;
                return (!overflows).then_some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        None
    }

    pub fn symbol(&mut self, last: u8) -> Option<i64> {
        self.long().filter(|symbol| (0..=last.into()).contains(symbol))
    }

    pub fn time(&mut self) -> Option<i64> {
        self.long().filter(|micros| READABLE_MICROS.contains(micros))
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.long()?).ok()?;
        self.0.split_off(..length)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.symbol(1)? == 0 { Some(None) } else { read(self).map(Some) }
    }
}
