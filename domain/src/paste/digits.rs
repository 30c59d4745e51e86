//! A key's digits as one integer. FF1's own strings go through big integers, which cost a cold read a tenth of its time.

use fpe::ff1::{NumeralString, Operations};

pub const DIGIT_BITS: usize = 6;
pub const RADIX: u32 = 1 << DIGIT_BITS;

/// The first digit is the highest.
#[derive(Clone, Copy)]
pub struct Digits {
    pub value: u64,
    count: usize,
}

impl Digits {
    /// The last `count` digits of `value`.
    pub fn new(value: u64, count: usize) -> Self {
        Self { value: value % (1 << (count * DIGIT_BITS)), count }
    }

    pub fn at(self, place: usize) -> usize {
        Self::new(self.value >> ((self.count - 1 - place) * DIGIT_BITS), 1).value as usize
    }
}

impl NumeralString for Digits {
    type Ops = Self;

    fn is_valid(&self, radix: u32) -> bool {
        radix == RADIX
    }

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn split(&self) -> (Self, Self) {
        let (front, back) = (self.count / 2, self.count.div_ceil(2));
        (Self::new(self.value >> (back * DIGIT_BITS), front), Self::new(self.value, back))
    }

    fn concat(front: Self, back: Self) -> Self {
        Self::new(front.value << (back.count * DIGIT_BITS) | back.value, front.count + back.count)
    }
}

/// The modulus is a power of two, so whatever wraps past 64 bits would have been dropped anyway.
impl Operations for Digits {
    type Bytes = Vec<u8>;

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn to_be_bytes(&self, _: u32, length: usize) -> Vec<u8> {
        self.value.to_be_bytes()[size_of::<u64>() - length..].to_vec()
    }

    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _: u32, count: usize) -> Self {
        Self::new(self.value.wrapping_add(from_be_bytes(other)), count)
    }

    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _: u32, count: usize) -> Self {
        Self::new(self.value.wrapping_sub(from_be_bytes(other)), count)
    }
}

fn from_be_bytes(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0, |value, byte| value << 8 | u64::from(byte))
}
