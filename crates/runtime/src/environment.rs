//! The variables and auxiliary values that steer the runtime, copied once, as the program may overwrite them.

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;

use crate::module;
use crate::sys::{self, File};
use crate::text::{self, Text};

const AT_HWCAP: usize = 16;
const AT_SECURE: usize = 23;
const AT_HWCAP2: usize = 26;

/// What a hook knows of the process. Either may be null, and then `/proc` is asked.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub variables: *const *const c_char,
    pub auxiliary: *const [usize; 2],
}

impl Source {
    /// # Safety
    /// `stack` must be the stack pointer at the program's entry.
    pub unsafe fn at_entry(stack: *const usize) -> Self {
        unsafe {
            let variables = stack.add(*stack + 2);
            let mut word = variables;
            while *word != 0 {
                word = word.add(1);
            }
            // Each variable that the loader removed has left one more null.
            while *word == 0 {
                word = word.add(1);
            }
            Self { variables: variables.cast(), auxiliary: word.cast() }
        }
    }
}

pub struct Environment {
    pub settings: Settings,
    /// The program has privileges that whoever set its environment lacks.
    pub secure: bool,
    pub hardware2: usize,
    entry: Text,
    buffer: [u8; 1024],
}

pub struct Settings {
    pub folder: Text,
    pub trace: Text,
    pub trace_megabytes: Option<u32>,
}

impl Environment {
    #[inline(never)]
    pub fn read(&mut self, source: Source) {
        self.settings.trace_megabytes = None;
        self.read_auxiliary(source.auxiliary);
        if self.secure {
            return;
        }
        if source.variables.is_null() {
            let _ = self.read_variables_from_proc();
            return;
        }
        // SAFETY: the list ends with a null.
        let entries = (0..).map(|index| unsafe { *source.variables.add(index) });
        for entry in entries.take_while(|entry| !entry.is_null()) {
            self.settings.consider(unsafe { CStr::from_ptr(entry) }.to_bytes());
        }
    }

    fn read_auxiliary(&mut self, mut pairs: *const [usize; 2]) {
        if pairs.is_null() {
            // The buffer's last pair stays zero, and ends the list.
            let read = File::open(c"/proc/self/auxv", sys::O_RDONLY, 0)
                .and_then(|file| file.read_at(0, &mut self.buffer[..1008]));
            self.secure = read.is_err() && sys::seems_privileged();
            pairs = self.buffer.as_ptr().cast();
        }
        for index in 0.. {
            match unsafe { pairs.add(index).read_unaligned() } {
                [0, _] => break,
                [AT_HWCAP, value] => module::state().hardware.store(value, Relaxed),
                [AT_HWCAP2, value] => self.hardware2 = value,
                [AT_SECURE, value] => self.secure = value != 0,
                _ => {}
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn is_debugged(&mut self) -> bool {
        let read =
            File::open(c"/proc/self/status", sys::O_RDONLY, 0).and_then(|file| file.read_at(0, &mut self.buffer));
        let mut lines = self.buffer[..read.unwrap_or(0)].split(|&byte| byte == b'\n');
        lines.any(|line| line.strip_prefix(b"TracerPid:\t").is_some_and(|pid| pid != b"0"))
    }

    fn read_variables_from_proc(&mut self) -> sys::Result {
        let file = File::open(c"/proc/self/environ", sys::O_RDONLY, 0)?;
        let mut offset = 0;
        while let size @ 1.. = file.read_at(offset, &mut self.buffer)? {
            offset += size as u64;
            for piece in self.buffer[..size].split_inclusive(|&byte| byte == 0) {
                if let Some(last) = piece.strip_suffix(&[0]) {
                    self.settings.consider(self.entry.push(last).as_bytes());
                    self.entry.truncate(0);
                } else {
                    self.entry.push(piece);
                }
            }
        }
        Ok(())
    }
}

impl Settings {
    #[inline(never)]
    fn consider(&mut self, entry: &[u8]) {
        if let Some(value) = entry.strip_prefix(b"BOLT_WEB_PROFILE_DIR=") {
            self.folder.set(value);
        } else if let Some(value) = entry.strip_prefix(b"BOLT_WEB_TRACE=") {
            self.trace.set(value);
        } else if let Some(value) = entry.strip_prefix(b"BOLT_WEB_TRACE_MB=") {
            self.trace_megabytes = text::parse_number(value);
        }
    }
}
