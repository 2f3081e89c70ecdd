//! What `run` and the follower agree on. Both are built from this file.
//!
//! They share the run's folder. For each file that was asked about, it holds an entry named by [`entry_name`]: the
//! instrumented copy, or an empty file if the original is to run. A follower that finds no entry sends a [`Message`]
//! to an abstract socket with the folder's name, and looks again when the connection closes. Nothing is read from the
//! socket, so whoever takes its name after the run cannot supply code.

/// The follower's own file.
pub const LIBRARY: &str = "follower.so";
/// Messages that need no answer are appended to this file.
pub const LOG: &str = "log";
/// After the name of libc's entry: the addresses of its [`EXEC_CALLS`], as 64-bit words.
pub const EXEC_SITES: &str = ".exec";
/// After the name of a program's entry: a link to the folder from which it is started, if it needs a [`Message::Stage`].
/// Whoever starts it puts a link to [`STAGED_COPY`] there, as the kernel names a process after the link.
pub const LAUNCHERS: &str = ".launchers";
pub const STAGED_COPY: &core::ffi::CStr = c"../copy";
/// After the name of a program's entry: a file that is there if the program starts others without libc, as Go does.
pub const BYPASSES_LIBC: &str = ".raw";
/// Part of the name of glibc's loader, the only one that loads the follower.
pub const GLIBC_LOADER: &str = "ld-linux";
/// Goes with `LD_AUDIT`, as variables can be hidden only in pairs.
pub const COMPANION: &core::ffi::CStr = c"BOLT_WEB_FOLLOW=1";

/// `mov $NUMBER, %eax; syscall` for `execve` and `execveat`.
pub const EXEC_CALLS: [[u8; 7]; 2] = [[0xb8, 0x3b, 0, 0, 0, 0x0f, 0x05], [0xb8, 0x42, 1, 0, 0, 0x0f, 0x05]];

/// A message is this byte, a path and a zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Message {
    /// Make an entry for this file.
    Prepare = b'p',
    /// Make one for this program, which will not load the follower, and a stage from which to execute its copy.
    Stage = b't',
    /// This program or script is about to be executed.
    Starting = b's',
    /// This file was loaded in place of its copy, or has none.
    Original = b'o',
    /// The same, because of a debugger.
    Debugged = b'd',
    /// The same, because of a seccomp filter.
    Filtered = b'f',
    /// The same, because the process cannot reach the run's folder.
    ShutOut = b'u',
    /// This library cannot be loaded beside the follower, which has left the process.
    Abandoned = b'a',
    /// This libc's `exec` could not be hooked.
    Unhooked = b'h',
}

/// `run` writes these into the follower's file, where it finds [`Settings::BLANK`].
#[repr(C)]
pub struct Settings {
    /// The run's folder, ended by a zero. The loader ignores an `LD_AUDIT` of 255 bytes or more.
    pub folder: [u8; 232],
    /// That of `run` itself. What applies to `run` too is no reason to stand back.
    pub restraints: Restraints,
}

impl Settings {
    pub const BLANK: Self = Self { folder: [b'?'; 232], restraints: Restraints { tracer: 0, filters: 0 } };
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Restraints {
    pub tracer: u32,
    /// Grows with each seccomp filter.
    pub filters: u32,
}

impl Restraints {
    /// Takes in a line of `/proc/self/status`.
    pub fn read(&mut self, line: &[u8]) {
        let number = |label: &[u8]| {
            let digits = line.strip_prefix(label)?.iter().filter(|byte| byte.is_ascii_digit());
            Some(digits.fold(0u32, |sum, digit| sum.wrapping_mul(10).wrapping_add(u32::from(digit - b'0'))))
        };
        self.tracer += number(b"TracerPid:").unwrap_or(0);
        self.filters += number(b"Seccomp:").or(number(b"Seccomp_filters:")).unwrap_or(0);
    }
}

/// From a file's device, inode, size, and the seconds and nanoseconds of its `ctime`.
pub fn entry_name(stamp: [u64; 5]) -> [u8; 80] {
    core::array::from_fn(|at| b"0123456789abcdef"[(stamp[at / 16] >> (60 - at % 16 * 4)) as usize & 15])
}
