//! Finding, creating and mapping the profile.
//!
//! A profile is written whole under a temporary name and then given its real one, so whoever opens that name finds it
//! complete. A file there that is anything but this program's sound profile is left alone, and the next name is tried.
//! Blocks are reserved before they are mapped: touching a hole on a full disk would raise `SIGBUS`.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bolt_web_format::file::{EXTENSION, HEADER_SIZE, Header, TALLY_OFFSET};

use crate::arch;
use crate::descriptors::open_aside;
use crate::environment::Environment;
use crate::module::{self, config, header};
use crate::sys::{self, Errno, File, Locking, MAP_ANONYMOUS, MAP_FIXED, MAP_SHARED, Result};
use crate::text::Text;

/// How many names are tried.
const NAMES: u64 = 32;
/// Locked while the file grows by writing. Each later byte is the lock of the slab with its index.
const GROWTH_LOCK: u64 = 0;

pub struct Profile {
    /// Absolute, as the program may change its folder.
    path: Text,
    folder_length: usize,
    /// Device and inode.
    identity: (u64, u64),
    is_mapped: bool,
    secure: bool,
    has_complained: bool,
    scratch: Text,
    zeros: [u8; 4096],
    buffer: Buffer,
}

#[repr(align(8))]
struct Buffer([u8; 0x8000]);

/// Each part of the file that is mapped into the zero-filled segment, with its address.
fn parts() -> [(usize, Range<u64>); 3] {
    let slab = header().slab(0).start;
    [
        (module::address(config().header), 0..HEADER_SIZE as u64),
        (module::address(config().keys) - 1024, header().claims().start..slab),
        (module::address(config().counters), slab..slab + header().slab_size()),
    ]
}

/// Maps the parts from `file`, or else from memory that forks share.
#[inline(never)]
fn map_parts(file: Option<&File>) -> Result {
    parts().iter().filter(|(_, range)| !range.is_empty()).try_for_each(|(address, range)| {
        let (kind, offset) = if file.is_some() { (0, range.start) } else { (MAP_ANONYMOUS, 0) };
        // SAFETY: the rewriter set these addresses aside, and nothing has counted there yet.
        unsafe { sys::map(*address, range.end - range.start, MAP_SHARED | MAP_FIXED | kind, file, offset) }.map(drop)
    })
}

impl Profile {
    /// Afterwards there is somewhere to count, whatever fails.
    #[inline(never)]
    pub fn open(&mut self, environment: &Environment) {
        self.secure = environment.secure;
        let opened = self.choose_folder(environment.settings.folder.as_bytes()).and_then(|()| self.map_first_usable());
        self.is_mapped = opened.is_ok();
        if let Err(error) = opened {
            self.complain(b"cannot keep a profile in ", error, b"; trying again at exit");
            let _ = map_parts(None);
            // SAFETY: the page is this run's own.
            unsafe { *(module::address(config().header) as *mut Header) = *header() };
            self.choose_name(arch::ticks() << 22 | u64::from(sys::pid()));
        }
    }

    fn choose_folder(&mut self, wanted: &[u8]) -> Result {
        self.path.truncate(0);
        if !wanted.starts_with(b"/") {
            self.path.fill(sys::current_folder)?;
            // The kernel's word for a folder outside this process's root.
            if !self.path.as_bytes().starts_with(b"/") {
                return Err(sys::ENOENT);
            }
            if !wanted.is_empty() {
                self.path.push(b"/");
            }
        }
        self.folder_length = self.path.push(wanted).as_bytes().len();
        Ok(())
    }

    fn folder(&self) -> &[u8] {
        &self.path.as_bytes()[..self.folder_length]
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

    fn map_first_usable(&mut self) -> Result {
        for variant in 0..NAMES {
            self.choose_name(variant);
            let opened = match self.open_path() {
                Err(sys::ENOENT) => self.create()?,
                opened => opened,
            };
            match opened {
                Ok(file) if self.is_ours(&file)? => {
                    self.reserve(&file, 0..header().file_size())?;
                    return map_parts(Some(&file));
                }
                Ok(_) | Err(sys::ELOOP | sys::EISDIR | sys::ENXIO) => {}
                Err(sys::EACCES | sys::EPERM) if variant + 1 < NAMES => {}
                Err(error) => return Err(error),
            }
        }
        Err(sys::EEXIST)
    }

    fn open_path(&mut self) -> Result<File> {
        open_aside(self.path.as_c_str(), 0, 0)
    }

    /// Creates the profile, unless another process is quicker, and tries to open it.
    #[inline(never)]
    fn create(&mut self) -> Result<Result<File>> {
        let written = self.write_temporary().and_then(|file| {
            // A file that cannot be mapped would only stand in the way.
            let view = unsafe { sys::map(0, HEADER_SIZE as u64, MAP_SHARED, Some(&file), 0) }?;
            unsafe { sys::unmap(view, HEADER_SIZE as u64) };
            sys::publish(self.scratch.as_c_str(), self.path.as_c_str())
        });
        sys::unlink(self.scratch.as_c_str());
        match written {
            Ok(()) | Err(sys::EEXIST) => Ok(self.open_path()),
            Err(error) => Err(error),
        }
    }

    /// Writes an empty profile under a new name, which is left in `scratch`.
    #[inline(never)]
    fn write_temporary(&mut self) -> Result<File> {
        let path = self.path.as_bytes();
        for end in (1..=self.folder_length).filter(|&end| path.get(end) == Some(&b'/')) {
            let _ = sys::make_folder(self.scratch.set(&path[..end]).as_c_str());
        }
        self.scratch.set(path).push(b".").push_number(arch::ticks() << 22 | u64::from(sys::tid()), 16, 1).push(b".tmp");
        let mode = if self.secure { 0o600 } else { 0o644 };
        let file = open_aside(self.scratch.as_c_str(), sys::O_CREAT_EXCL, mode)?;
        file.write_at(0, module::preamble().as_ptr(), module::preamble().len() as u64)?;
        let recording = [arch::ticks(), sys::tid().into()];
        file.write_at(core::mem::offset_of!(Header, recording) as u64, recording.as_ptr().cast(), 16)?;
        self.reserve(&file, 0..header().file_size())?;
        Ok(file)
    }

    #[inline(never)]
    fn is_ours(&mut self, file: &File) -> Result<bool> {
        let status = file.status()?;
        let foreign = self.secure && status.owner != sys::effective_user();
        if foreign || !status.is_regular || status.size < header().file_size() {
            return Ok(false);
        }
        self.identity = status.identity;
        let (fixed, rest) = (0..TALLY_OFFSET, HEADER_SIZE..module::preamble().len());
        if !self.has_our_bytes(file, fixed)? || !self.has_our_bytes(file, rest)? {
            return Ok(false);
        }
        // Others grow the file before they say so in the header, so its size is read last.
        file.read_at(0, &mut self.buffer.0[..HEADER_SIZE])?;
        // SAFETY: any bytes are a header, and these are aligned.
        let found = unsafe { &*self.buffer.0.as_ptr().cast::<Header>() };
        Ok(found.check(file.status()?.size).is_ok())
    }

    #[inline(never)]
    fn has_our_bytes(&mut self, file: &File, range: Range<usize>) -> Result<bool> {
        for (index, ours) in module::preamble()[range.clone()].chunks(size_of::<Buffer>()).enumerate() {
            let theirs = &mut self.buffer.0[..ours.len()];
            let offset = range.start + index * size_of::<Buffer>();
            if file.read_at(offset as u64, theirs)? < ours.len() || !are_equal(theirs, ours) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Opens the mapped file again, to add to it.
    #[inline(never)]
    pub fn reopen(&mut self) -> Result<File> {
        if !self.is_mapped {
            return Err(sys::ESTALE);
        }
        let file = self.open_path()?;
        if file.status()?.identity == self.identity { Ok(file) } else { Err(sys::ESTALE) }
    }

    /// Gives the range disk blocks, without changing a byte that is there.
    #[inline(never)]
    pub fn reserve(&self, file: &File, range: Range<u64>) -> Result {
        match file.allocate(range.start, range.end - range.start) {
            Err(sys::EOPNOTSUPP) => {}
            result => return result,
        }
        file.lock(GROWTH_LOCK, Locking::Take, true)?;
        let grown = file.status().and_then(|status| {
            (status.size..range.end).step_by(self.zeros.len()).try_for_each(|offset| {
                file.write_at(offset, self.zeros.as_ptr(), (range.end - offset).min(self.zeros.len() as u64))
            })
        });
        file.lock(GROWTH_LOCK, Locking::Release, false).and(grown)
    }

    /// Writes what was counted in memory to a file of this run's own. Each fork that exits replaces it with more.
    #[inline(never)]
    pub fn save_if_unmapped(&mut self) {
        if self.is_mapped || self.folder_length == 0 {
            return;
        }
        // SAFETY: the header's page is memory that only this run's forks share.
        let exits = unsafe { module::at::<AtomicU64>(config().header + HEADER_SIZE as i64, 0) };
        exits.fetch_add(1, SeqCst);
        // Another fork may have saved later counts meanwhile, which these have replaced.
        let mut seen = 0;
        while core::mem::replace(&mut seen, exits.load(SeqCst)) != seen {
            let _ = self.save();
            sys::unlink(self.scratch.as_c_str());
        }
    }

    fn save(&mut self) -> Result {
        let file = self.write_temporary()?;
        for (address, range) in parts() {
            file.write_at(range.start, address as *const u8, range.end - range.start)?;
        }
        sys::rename(self.scratch.as_c_str(), self.path.as_c_str())
    }

    /// Makes every count unknown.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub fn give_up(&mut self, error: Errno) {
        module::tally().lost.fetch_add(1, Relaxed);
        self.complain(b"cannot count exactly in ", error, b"; instrument with --counters atomic");
    }

    #[inline(never)]
    fn complain(&mut self, problem: &[u8], error: Errno, outcome: &[u8]) {
        if core::mem::replace(&mut self.has_complained, true) {
            return;
        }
        let folder =
            if self.folder().is_empty() { b"." } else { &self.path.as_bytes()[..self.folder_length.min(1024)] };
        let line = self.scratch.set(b"bolt-web: ").push(problem).push(folder).push(b": ");
        match error {
            sys::ENOENT | sys::ENOTDIR => line.push(b"no such folder"),
            sys::EACCES => line.push(b"permission denied"),
            sys::EEXIST => line.push(b"other files have all its names"),
            sys::EMFILE => line.push(b"too many open files"),
            sys::EFBIG => line.push(b"file size limit exceeded"),
            sys::ENOSPC => line.push(b"no space left on device"),
            sys::EROFS => line.push(b"read-only file system"),
            Errno(number) => line.push(b"errno ").push_number(number.into(), 10, 1),
        };
        sys::write_to_stderr(line.push(outcome).push(b"\n").as_bytes());
    }
}

/// Compares aligned words. A description runs to megabytes, and the `memcmp` of these targets may go byte by byte.
fn are_equal(left: &[u8], right: &[u8]) -> bool {
    // SAFETY: any bytes are a u64. Both slices start and end on a multiple of 8.
    let (left, right) = unsafe { (left.align_to::<u64>().1, right.align_to::<u64>().1) };
    left.iter().zip(right).fold(0, |difference, (left, right)| difference | left ^ right) == 0
}
