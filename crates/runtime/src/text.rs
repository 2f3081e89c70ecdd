//! A buffer for paths and messages.

use core::ffi::CStr;

/// More than `PATH_MAX`, so the kernel refuses a path that was cut short here.
const CAPACITY: usize = 4096 + 256;

/// Holds one byte less than `N`, and cuts off the rest.
pub struct Text<const N: usize = CAPACITY> {
    length: usize,
    bytes: [u8; N],
}

impl<const N: usize> Text<N> {
    pub fn new() -> Self {
        Self { length: 0, bytes: [0; N] }
    }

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

    #[inline(never)]
    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        let end = (N - 1).min(self.length + bytes.len());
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

/// The value of a run of digits.
#[inline(never)]
pub fn parse_number(digits: &[u8], base: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |value, &digit| {
        value.checked_mul(base.into())?.checked_add(char::from(digit).to_digit(base)?.into())
    })
}
