//! What `/proc` says of this process. Reading it takes only the system calls that the dynamic loader makes too.

use core::ffi::CStr;

use crate::sys::{self, File, Result};
use crate::text::{self, Text};

/// Gives `visit` each piece of a file that ends with `separator`, cut to what `piece` holds, until it returns false.
#[inline(never)]
pub fn read_pieces<const N: usize>(
    path: &CStr,
    separator: u8,
    buffer: &mut [u8],
    piece: &mut Text<N>,
    mut visit: impl FnMut(&[u8]) -> bool,
) -> Result {
    let file = File::open(path, sys::O_RDONLY, 0)?;
    piece.truncate(0);
    while let size @ 1.. = file.read(buffer)? {
        for part in buffer[..size].split_inclusive(|&byte| byte == separator) {
            let Some(last) = part.strip_suffix(&[separator]) else {
                piece.push(part);
                continue;
            };
            if !visit(piece.push(last).as_bytes()) {
                return Ok(());
            }
            piece.truncate(0);
        }
    }
    Ok(())
}

/// For use without the lock, so its buffers are on the stack.
fn read_lines(path: &CStr, mut visit: impl FnMut(&[u8])) -> Result {
    read_pieces(path, b'\n', &mut [0; 192], &mut Text::<80>::new(), |line| {
        visit(line);
        true
    })
}

/// The number at the start of what follows `label`, if `line` starts with that.
#[inline(never)]
fn number_after(line: &[u8], label: &[u8]) -> Option<u64> {
    text::parse_number(line.strip_prefix(label)?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?, 10)
}

#[derive(Clone, Copy, Default)]
pub struct Status {
    pub pid: u32,
    pub tid: u32,
    /// A process has put this thread under a seccomp filter. A container's filter, which root installs without
    /// `no_new_privs`, allows what ordinary programs do and refuses the rest with an error. It does not count.
    pub is_filtered: bool,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub is_debugged: bool,
}

impl Status {
    #[inline(never)]
    pub fn read() -> Result<Self> {
        let mut values = [0; 5];
        read_lines(c"/proc/thread-self/status", |line| {
            let labels = b"Tgid: Pid: Seccomp: NoNewPrivs: TracerPid:".split(|&byte| byte == b' ');
            for (value, label) in values.iter_mut().zip(labels) {
                *value = number_after(line, label).map_or(*value, |number| number as u32);
            }
        })?;
        let [pid, tid, seccomp, no_new_privileges, tracer] = values;
        Ok(Self { pid, tid, is_filtered: seccomp != 0 && no_new_privileges != 0, is_debugged: tracer != 0 })
    }
}

/// `RLIMIT_FSIZE`. A write beyond it raises `SIGXFSZ`.
#[inline(never)]
pub fn file_size_limit() -> u64 {
    let mut limit = None;
    let _ = read_lines(c"/proc/self/limits", |line| limit = limit.or(number_after(line, b"Max file size")));
    limit.unwrap_or(u64::MAX)
}

/// Sets `path` to that of the file which is mapped at `address`.
#[inline(never)]
pub fn mapped_file(address: usize, buffer: &mut [u8], line: &mut Text, path: &mut Text) -> Result {
    path.truncate(0);
    // A line is `start-end permissions offset device inode path`, and they are in order of address.
    read_pieces(c"/proc/self/maps", b'\n', buffer, line, |line| {
        let end = line.split(|byte| b"- ".contains(byte)).nth(1).and_then(|digits| text::parse_number(digits, 16));
        let is_before = end.is_some_and(|end| end <= address as u64);
        if !is_before {
            path.set(&line[line.iter().position(|&byte| byte == b'/').unwrap_or(line.len())..]);
        }
        is_before
    })
}

/// Where at least `size` bytes of `file` from `offset` are mapped already, as shared memory that can be written.
#[inline(never)]
pub fn shared_mapping(file: &sys::Status, offset: u64, size: u64) -> Option<usize> {
    let (major, minor) = (file.device >> 8 & 0xfff, file.device & 0xff | file.device >> 12 & 0xf_ff00);
    let start_of = |line: &[u8]| {
        let mut fields = line.split(|byte| b"-: ".contains(byte));
        let mut number = |base| text::parse_number(fields.next()?, base);
        let (start, end) = (number(16)?, number(16)?);
        // The permissions are two fields, as they hold a dash.
        let _ = (number(16), number(16));
        let is_same = [number(16)?, number(16)?, number(16)?, number(10)?] == [offset, major, minor, file.inode];
        (is_same && end - start >= size && line.windows(4).any(|it| it == b"rw-s")).then_some(start as usize)
    };
    let mut found = None;
    let _ = read_lines(c"/proc/self/maps", |line| found = found.or_else(|| start_of(line)));
    found
}
