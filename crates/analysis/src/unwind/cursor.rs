//! Reads the numbers and pointers of unwind tables. Every method returns `None` at damage.

/// `DW_EH_PE_*`: the low four bits give a pointer's format, and the next three what it is relative to.
pub mod encoding {
    pub const ULEB: u8 = 0x01;
    pub const UNSIGNED_32: u8 = 0x03;
    pub const SIGNED_32: u8 = 0x0b;
    pub const PC_RELATIVE: u8 = 0x10;
    pub const DATA_RELATIVE: u8 = 0x30;
    pub const INDIRECT: u8 = 0x80;
    pub const OMIT: u8 = 0xff;

    pub fn is_absolute(encoding: u8) -> bool {
        encoding & 0x70 == 0
    }

    pub fn size(encoding: u8) -> Option<usize> {
        match encoding & 7 {
            0 | 4 => Some(8),
            2 => Some(2),
            3 => Some(4),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
    pub address: u64,
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let taken = self.rest.split_off(..usize::try_from(length).ok()?)?;
        self.address = self.address.wrapping_add(length);
        Some(taken)
    }

    /// Splits off the next `length` bytes.
    pub fn part(&mut self, length: u64) -> Option<Self> {
        let address = self.address;
        Some(Self { rest: self.take(length)?, address })
    }

    /// The same place, with no more than `length` bytes to come.
    pub fn at_most(mut self, length: u64) -> Self {
        self.part(length).unwrap_or(self)
    }

    pub fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    pub fn unsigned(&mut self, size: usize) -> Option<u64> {
        Some(self.take(size as u64)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn uleb(&mut self) -> Option<u64> {
        Some(self.leb()?.0)
    }

    pub fn sleb(&mut self) -> Option<i64> {
        let (value, bits) = self.leb()?;
        Some(sign_extend(value, bits.min(64)))
    }

    pub fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.uleb()?;
        self.take(length)
    }

    /// A value in the format of `encoding`, whatever it is relative to.
    pub fn number(&mut self, encoding: u8) -> Option<u64> {
        match (encoding & 0xf, encoding::size(encoding)) {
            (1, _) => self.uleb(),
            (9, _) => self.sleb().map(|value| value as u64),
            (0..=7, size) => self.unsigned(size?),
            (_, size) => Some(sign_extend(self.unsigned(size?)?, 8 * size? as u32) as u64),
        }
    }

    /// An address, or 0 for a null pointer. An indirect one is not followed.
    pub fn pointer(&mut self, encoding: u8) -> Option<u64> {
        let field = self.address;
        match (self.number(encoding)?, encoding & 0x70) {
            (0, _) => Some(0),
            (value, 0) => Some(value),
            (value, encoding::PC_RELATIVE) => Some(field.wrapping_add(value)),
            _ => None,
        }
    }

    fn leb(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for bits in (0..128).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f).checked_shl(bits).unwrap_or(0);
            if byte < 0x80 {
                return Some((value, bits + 7));
            }
        }
        None
    }
}

fn sign_extend(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}
