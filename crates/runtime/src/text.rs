//! A buffer for paths and messages.

use core::ffi::CStr;

/// More than `PATH_MAX`, so the kernel refuses a path that was cut short here.
const CAPACITY: usize = 4096 + 256;

pub struct Text {
    length: usize,
    bytes: [u8; CAPACITY + 1],
}

impl Text {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn as_c_str(&mut self) -> &CStr {
        self.bytes[self.length] = 0;
        // SAFETY: it ends with a zero. Only the kernel reads it, which would stop at an earlier one.
        unsafe { CStr::from_bytes_with_nul_unchecked(&self.bytes[..=self.length]) }
    }

    pub fn truncate(&mut self, length: usize) -> &mut Self {
        self.length = self.length.min(length);
        self
    }

    pub fn set(&mut self, bytes: &[u8]) -> &mut Self {
        self.truncate(0).push(bytes)
    }

    /// Replaces the text with what `fill` writes, which returns its length.
    pub fn fill<E>(&mut self, fill: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<(), E> {
        self.length = fill(&mut self.bytes[..CAPACITY])?;
        Ok(())
    }

    #[inline(never)]
    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        let end = CAPACITY.min(self.length + bytes.len());
        self.bytes[self.length..end].copy_from_slice(&bytes[..end - self.length]);
        self.length = end;
        self
    }

    #[inline(never)]
    pub fn push_number(&mut self, mut value: u64, base: u64, least_digits: usize) -> &mut Self {
        let mut digits = [0; 20];
        let mut start = digits.len();
        while value != 0 || digits.len() - start < least_digits {
            start -= 1;
            digits[start] = b"0123456789abcdef"[(value % base) as usize];
            value /= base;
        }
        self.push(&digits[start..])
    }
}

/// The value of a run of decimal digits.
pub fn parse_number(digits: &[u8]) -> Option<u32> {
    digits.first()?;
    digits.iter().try_fold(0u32, |value, &digit| value.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?))
}
