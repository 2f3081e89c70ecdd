//! Reads numbers from bytes that have an address.

/// The `DW_EH_PE` encodings of pointers.
pub const OMITTED: u8 = 0xff;
pub const INDIRECT: u8 = 0x80;
const FROM_ITSELF: u8 = 0x10;

#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    /// That of the end of `bytes`, which stays as it is while they are read.
    end: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], address: u64) -> Self {
        Self { bytes, end: address.wrapping_add(bytes.len() as u64) }
    }

    pub fn address(&self) -> u64 {
        self.end.wrapping_sub(self.bytes.len() as u64)
    }

    /// Splits off the next `length` bytes.
    pub fn split(&mut self, length: u64) -> Option<Self> {
        let address = self.address();
        Some(Self::new(self.bytes.split_off(..usize::try_from(length).ok()?)?, address))
    }

    /// Splits off bytes that follow their length.
    pub fn counted(&mut self) -> Option<Self> {
        let length = self.uleb()?;
        self.split(length)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    /// Reads a little-endian number of 1 to 8 bytes.
    #[inline]
    pub fn fixed(&mut self, width: u8, is_signed: bool) -> Option<u64> {
        let mut word = [0; 8];
        word.get_mut(..width.into())?.copy_from_slice(self.bytes.split_off(..width.into())?);
        let value = u64::from_le_bytes(word);
        Some(if is_signed && width != 0 { signed(value, 8 * u32::from(width)) as u64 } else { value })
    }

    #[inline]
    pub fn uleb(&mut self) -> Option<u64> {
        Some(self.leb()?.0)
    }

    #[inline]
    pub fn sleb(&mut self) -> Option<i64> {
        self.leb().map(|(value, bits)| signed(value, bits.min(64)))
    }

    #[inline]
    fn leb(&mut self) -> Option<(u64, u32)> {
        let (mut value, mut bits) = (0, 0_u32);
        loop {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f).unbounded_shl(bits);
            bits = bits.saturating_add(7);
            if byte & 0x80 == 0 {
                return Some((value, bits));
            }
        }
    }

    pub fn number(&mut self, encoding: u8) -> Option<u64> {
        match encoding & 0xf {
            1 => self.uleb(),
            9 => self.sleb().map(i64::cast_unsigned),
            _ => self.fixed(width_of(encoding)?, encoding & 8 != 0),
        }
    }

    /// A null pointer is 0, whatever it is relative to. An indirect one is not followed.
    pub fn pointer(&mut self, encoding: u8) -> Option<u64> {
        let base = match encoding & 0x70 {
            0 => Some(0),
            FROM_ITSELF => Some(self.address()),
            _ => None,
        };
        let value = self.number(encoding)?;
        if value == 0 { Some(0) } else { Some(base?.wrapping_add(value)) }
    }
}

pub fn width_of(encoding: u8) -> Option<u8> {
    match encoding & 7 {
        0 | 4 => Some(8),
        2 => Some(2),
        3 => Some(4),
        _ => None,
    }
}

/// Takes the low `bits` of `value` as a signed number.
pub fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)).cast_signed() >> (64 - bits)
}
