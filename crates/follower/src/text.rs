//! A buffer for paths.

use core::ffi::CStr;

use crate::sys;

/// Has room for more than `PATH_MAX`, so the kernel refuses a path that was cut short here.
pub type LongPath = Text<4200>;
/// Has room for any file in the run's folder.
pub type ShortPath = Text<584>;

/// Holds one byte less than `N`, and cuts off the rest.
pub struct Text<const N: usize> {
    length: usize,
    bytes: [u8; N],
}

impl<const N: usize> Text<N> {
    pub const fn new() -> Self {
        Self { length: 0, bytes: [0; N] }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }

    pub fn truncate(&mut self, length: usize) -> &mut Self {
        self.length = self.length.min(length);
        self.bytes[self.length] = 0;
        self
    }

    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        let end = (N - 1).min(self.length + bytes.len());
        self.bytes[self.length..end].copy_from_slice(&bytes[..end - self.length]);
        self.length = end;
        self.truncate(end)
    }

    pub fn push_number(&mut self, number: usize) -> &mut Self {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8])
    }

    /// Adds where a symbolic link leads.
    pub fn push_target(&mut self, link: &CStr) -> Option<&mut Self> {
        let room = &mut self.bytes[self.length..N - 1];
        let arguments = [link.as_ptr() as usize, room.as_mut_ptr() as usize, room.len()];
        self.length += unsafe { sys::call(sys::READLINK, arguments) }?;
        Some(self.truncate(N))
    }

    pub fn push_working_folder(&mut self) -> Option<&mut Self> {
        let room = &mut self.bytes[self.length..];
        self.length += unsafe { sys::call(sys::GETCWD, [room.as_mut_ptr() as usize, room.len()]) }? - 1;
        Some(self)
    }

    /// Takes off a path's last slash and what follows, but leaves the root.
    pub fn keep_folder(&mut self) -> &mut Self {
        self.truncate(self.bytes().iter().rposition(|&byte| byte == b'/').unwrap_or(0).max(1))
    }
}
