//! The variables and auxiliary values that steer the runtime, copied once, as the program may overwrite them.

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;

use crate::sys::{self, File};
use crate::text::{self, Text};
use crate::{module, proc};

const AT_HWCAP: usize = 16;
const AT_SECURE: usize = 23;
const AT_HWCAP2: usize = 26;
const AT_EXECFN: usize = 31;
const AT_SYSINFO_EHDR: usize = 33;

/// What a hook knows of the process. Either may be null, and then `/proc` is asked.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub variables: *const *const c_char,
    pub auxiliary: *const [usize; 2],
}

impl Source {
    /// # Safety
    /// It must be the list on the program's first stack, which the auxiliary vector follows.
    pub unsafe fn from_kernel(variables: *const *const c_char) -> Self {
        unsafe {
            let mut word = variables.cast::<usize>();
            while *word != 0 {
                word = word.add(1);
            }
            // Each variable that the loader removed has left one more null.
            while *word == 0 {
                word = word.add(1);
            }
            Self { variables, auxiliary: word.cast() }
        }
    }
}

pub struct Environment {
    pub settings: Settings,
    /// The program has privileges that whoever set its environment lacks.
    pub secure: bool,
    /// The address of the vDSO, or 0.
    pub vdso: usize,
    /// The path that was given to `exec`, or null.
    executable: *const c_char,
    entry: Text,
    pub buffer: [u8; 4096],
}

pub struct Settings {
    pub folder: Text,
    pub trace: Text,
    pub trace_megabytes: Option<u64>,
    pub home: Text,
    pub state_home: Text,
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
            let _ = proc::read_pieces(c"/proc/self/environ", 0, &mut self.buffer, &mut self.entry, |entry| {
                self.settings.consider(entry);
                true
            });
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
            // The rest of the buffer is zeros, which end the list.
            let read =
                File::open(c"/proc/self/auxv", sys::O_RDONLY, 0).and_then(|file| file.read(&mut self.buffer[..1024]));
            // A filter comes with `no_new_privs`, under which `exec` grants nothing.
            self.secure = read.is_err() && !module::is_filtered() && sys::seems_privileged();
            pairs = self.buffer.as_ptr().cast();
        }
        for index in 0.. {
            match unsafe { pairs.add(index).read_unaligned() } {
                [0, _] => break,
                [AT_HWCAP, value] => module::state().hardware[0].store(value, Relaxed),
                [AT_HWCAP2, value] => module::state().hardware[1].store(value, Relaxed),
                [AT_EXECFN, value] => self.executable = value as *const c_char,
                [AT_SYSINFO_EHDR, value] => self.vdso = value,
                [AT_SECURE, value] => self.secure = value != 0,
                _ => {}
            }
        }
    }

    /// The path by which this module was run, if it is the executable and that path can be trusted. Else nothing.
    pub fn executable(&self) -> &'static [u8] {
        let is_known = !self.executable.is_null() && !self.secure && module::config().displaced_start != 0;
        // SAFETY: the kernel put a string there.
        if is_known { unsafe { CStr::from_ptr(self.executable) }.to_bytes() } else { b"" }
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
            self.trace_megabytes = text::parse_number(value, 10);
        } else if let Some(value) = entry.strip_prefix(b"HOME=") {
            self.home.set(value);
        } else if let Some(value) = entry.strip_prefix(b"XDG_STATE_HOME=") {
            self.state_home.set(value);
        }
    }
}
