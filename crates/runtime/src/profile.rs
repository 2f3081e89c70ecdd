//! Finding, creating and mapping the profile. No descriptor is open afterwards.
//!
//! A profile is written whole under a temporary name and then given its real one, so whoever opens that name finds it
//! complete. A file there that is anything but this program's sound profile is left alone, and the next name is tried.
//!
//! Under a seccomp filter all this takes only `openat`, `read`, `write`, `mmap` and `close`. A new file is then written
//! under its real name, and a run that finds it unfinished takes the next.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;

use bolt_web_format::file::{EXTENSION, HEADER_SIZE, Header, TALLY_OFFSET};

use crate::environment::Environment;
use crate::folders::{self, Folder};
use crate::module::{self, config, header, is_filtered};
use crate::sys::{self, Errno, File, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, Result};
use crate::text::Text;
use crate::{arch, proc, room};

/// How many names are tried before a random one.
const NAMES: u64 = 32;

pub struct Profile {
    path: Text,
    folder_length: usize,
    has_complained: bool,
    scratch: Text,
    buffer: Buffer,
}

#[repr(align(8))]
struct Buffer([u8; 0x8000]);

impl Buffer {
    fn header(&mut self) -> &mut Header {
        // SAFETY: any bytes are a header, and these are aligned.
        unsafe { &mut *self.0.as_mut_ptr().cast() }
    }
}

/// Maps the header, and all from the claims to the last slab that there may ever be: from `file`, or else from memory.
#[inline(never)]
fn map_parts(file: Option<&File>) -> Result {
    let (flags, start) =
        (if file.is_some() { MAP_SHARED } else { MAP_PRIVATE | MAP_ANONYMOUS }, header().claims().start);
    let size = header().slab(1 + config().lanes).start - start;
    // SAFETY: the rewriter set these addresses aside, and nothing has counted there yet.
    unsafe {
        sys::map(module::address(config().header), HEADER_SIZE as u64, flags | MAP_FIXED, file, 0)?;
        sys::map(module::address(config().claims), size, flags | MAP_FIXED, file, start).map(drop)
    }
}

impl Profile {
    /// Afterwards there is somewhere to count, whatever fails.
    #[inline(never)]
    pub fn open(&mut self, environment: &mut Environment) {
        // Making and checking folders takes system calls that a filter may forbid.
        let mut opened = Err(sys::ENOENT);
        if !self.path.set(environment.settings.folder.as_bytes()).as_bytes().is_empty() {
            opened = self.open_in_folder(environment, !is_filtered());
        } else {
            let folders = [Folder::OfModule, Folder::InHome, Folder::InTemporary];
            for folder in &folders[..if is_filtered() { 1 } else { folders.len() }] {
                opened = opened.or_else(|_| {
                    let found = folder.find(environment, &mut self.path, &mut self.scratch);
                    self.folder_length = self.path.as_bytes().len();
                    found.and_then(|()| self.open_in_folder(environment, false))
                });
            }
        }
        if let Err(error) = opened {
            self.complain(b"cannot keep a profile in ", error, b"; set BOLT_WEB_PROFILE_DIR to another folder");
            let _ = map_parts(None);
            // SAFETY: the page is this process's own.
            unsafe { *(module::address(config().header) as *mut Header) = *header() };
        }
    }

    /// The folder is in `path`.
    #[inline(never)]
    fn open_in_folder(&mut self, environment: &Environment, may_make_folder: bool) -> Result {
        self.folder_length = self.path.as_bytes().len();
        for variant in (0..NAMES).chain([arch::ticks() << 22 | u64::from(module::wiped().pid.load(Relaxed))]) {
            self.choose_name(variant);
            let mut opened = self.open_path();
            if matches!(opened, Err(sys::ENOENT)) {
                let mut created = self.create(environment);
                if created == Err(sys::ENOENT) && may_make_folder {
                    folders::make_all(&self.path.as_bytes()[..self.folder_length], 0o777, &mut self.scratch);
                    created = self.create(environment);
                }
                // Another process may have been quicker.
                created.or_else(|error| if error == sys::EEXIST { Ok(()) } else { Err(error) })?;
                opened = self.open_path();
            }
            match opened {
                Ok(file) if self.is_ours(&file, environment.secure)? => {
                    return map_parts(Some(&file)).and_then(|()| room::make(&file, environment));
                }
                Ok(_) | Err(sys::ELOOP | sys::EISDIR | sys::ENXIO) => {}
                Err(sys::EACCES | sys::EPERM) if variant < NAMES => {}
                Err(error) => return Err(error),
            }
        }
        Err(sys::EEXIST)
    }

    #[inline(never)]
    fn choose_name(&mut self, variant: u64) {
        let path = self.path.truncate(self.folder_length);
        path.push(b"/").push(header().name()).push(b".").push_number(header().id, 16, 16).push(b".");
        if variant != 0 {
            path.push_number(variant, 10, 1).push(b".");
        }
        path.push(EXTENSION.as_bytes());
    }

    fn open_path(&mut self) -> Result<File> {
        File::open_to_write(self.path.as_c_str(), 0, 0)
    }

    #[inline(never)]
    fn create(&mut self, environment: &Environment) -> Result {
        let chunks = if is_filtered() { room::log_limit(environment) } else { 0 };
        let size = room::log_end(chunks);
        if size > proc::file_size_limit() {
            return Err(sys::EFBIG);
        }
        self.scratch.set(self.path.as_bytes());
        if !is_filtered() {
            self.scratch.push(b".").push_number(arch::ticks() << 22 | u64::from(sys::tid()), 16, 1).push(b".tmp");
        }
        let mode = if environment.secure { 0o600 } else { 0o644 };
        let file = File::open_to_write(self.scratch.as_c_str(), sys::O_CREAT_EXCL, mode)?;
        let mut written = self.write_empty(&file, size, chunks);
        if !is_filtered() {
            written = written.and_then(|()| sys::publish(self.scratch.as_c_str(), self.path.as_c_str()));
        }
        if !is_filtered() || written.is_err() {
            sys::unlink(self.scratch.as_c_str());
        }
        written
    }

    #[inline(never)]
    fn write_empty(&mut self, file: &File, size: u64, chunks: u64) -> Result {
        if !is_filtered() && size > file.free_space() / 2 {
            return Err(sys::ENOSPC);
        }
        *self.buffer.header() = *header();
        self.buffer.header().tally.reserved_chunks = chunks;
        let recording = &mut self.buffer.0[offset_of!(Header, recording)..][..16];
        // These stay if there is no random device.
        recording[..8].copy_from_slice(&arch::ticks().to_le_bytes());
        recording[8..12].copy_from_slice(&module::wiped().pid.load(Relaxed).to_le_bytes());
        let _ = File::open(c"/dev/urandom", sys::O_RDONLY, 0).and_then(|random| random.read(recording));
        file.write(&self.buffer.0[..HEADER_SIZE])?;
        file.write(&module::preamble()[HEADER_SIZE..])?;
        if is_filtered() || !file.allocate(0..size)? {
            self.buffer.0.fill(0);
            for start in (module::preamble().len()..size as usize).step_by(size_of::<Buffer>()) {
                file.write(&self.buffer.0[..size_of::<Buffer>().min(size as usize - start)])?;
            }
        }
        // A file that cannot be mapped would only stand in the way.
        map_parts(Some(file))
    }

    #[inline(never)]
    fn is_ours(&mut self, file: &File, secure: bool) -> Result<bool> {
        // A pipe would lose what is read from it.
        if !is_filtered() || secure {
            let status = file.status()?;
            if !status.is_regular() || secure && status.owner != sys::effective_user() {
                return Ok(false);
            }
        }
        let (header, rest) = module::preamble().split_at(HEADER_SIZE);
        if !self.starts_as(file, header, TALLY_OFFSET) || self.buffer.header().check(u64::MAX).is_err() {
            return Ok(false);
        }
        let size = self.buffer.header().file_size();
        let reserved = room::log_end(self.buffer.header().tally.reserved_chunks.min(u32::MAX.into()));
        if !rest.chunks(size_of::<Buffer>()).all(|ours| self.starts_as(file, ours, ours.len())) {
            return Ok(false);
        }
        // Others grow the file before they say so in the header, so its size is read last.
        if !is_filtered() {
            return Ok(file.status()?.size >= size);
        }
        let mut found = module::preamble().len() as u64;
        while found < size.max(reserved) {
            match file.read(&mut self.buffer.0)? {
                0 => return Ok(false),
                more => found += more as u64,
            }
        }
        Ok(true)
    }

    /// Reads as many bytes as `ours` has into the buffer, and compares the first `length`.
    #[inline(never)]
    fn starts_as(&mut self, file: &File, ours: &[u8], length: usize) -> bool {
        let theirs = &mut self.buffer.0[..ours.len()];
        file.read(theirs) == Ok(ours.len()) && are_equal(&theirs[..length], &ours[..length])
    }

    /// Prints at most one line in a run.
    #[inline(never)]
    pub fn complain(&mut self, problem: &[u8], error: Errno, remedy: &[u8]) {
        if core::mem::replace(&mut self.has_complained, true) {
            return;
        }
        let line = self.scratch.set(b"bolt-web: ").push(problem);
        for &byte in &self.path.as_bytes()[..self.folder_length.min(1024)] {
            line.push(&[if byte.is_ascii_control() { b'?' } else { byte }]);
        }
        line.push(b": ");
        match error {
            sys::ENOENT | sys::ENOTDIR => line.push(b"no such folder"),
            sys::EACCES | sys::EPERM => line.push(b"permission denied"),
            sys::EMFILE => line.push(b"too many open files"),
            sys::EFBIG => line.push(b"file size limit exceeded"),
            sys::ENOSPC => line.push(b"no space left on device"),
            sys::EROFS => line.push(b"read-only file system"),
            Errno(number) => line.push(b"errno ").push_number(number.into(), 10, 1),
        };
        sys::write_to_stderr(line.push(remedy).push(b"\n").as_bytes());
    }
}

/// Compares aligned words. A description runs to megabytes, and the `memcmp` of these targets may go byte by byte.
fn are_equal(left: &[u8], right: &[u8]) -> bool {
    // SAFETY: any bytes are a u64. Both slices start and end on a multiple of 8.
    let (left, right) = unsafe { (left.align_to::<u64>().1, right.align_to::<u64>().1) };
    left.iter().zip(right).fold(0, |difference, (left, right)| difference | left ^ right) == 0
}
