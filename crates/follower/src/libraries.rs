//! Hands the loader each library's copy, under the original's name.
//!
//! The loader lets an auditor change each path that it tries in a search, and keeps the path that it had built. But a
//! name with a slash is not searched for, and can only be replaced outright. The library's name and `$ORIGIN` are then
//! put right as soon as it is mapped.

use core::ffi::{CStr, c_char};
use core::iter::successors;

use crate::stack::string_at;
use crate::sys::PAGE;
use crate::text::LongPath;
use crate::{program, session};

/// The public start of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    name: *mut c_char,
    dynamic: usize,
    next: Option<&'static Self>,
    previous: Option<&'static Self>,
}

impl LinkMap {
    pub fn name(&self) -> &CStr {
        unsafe { CStr::from_ptr(self.name) }
    }

    pub fn needs_static_tls(&self) -> bool {
        const DT_FLAGS: usize = 30;
        const DF_STATIC_TLS: usize = 0x10;
        let entries = (0..).map(|index| unsafe { *(self.dynamic as *const [usize; 2]).add(index) });
        entries.take_while(|[tag, _]| *tag != 0).any(|[tag, value]| tag == DT_FLAGS && value & DF_STATIC_TLS != 0)
    }

    fn namespace(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |map| map.next).chain(successors(self.previous, |map| map.previous))
    }
}

/// The library that the loader is about to open.
pub struct Pending {
    /// Empty if the original was chosen.
    copy: LongPath,
    /// Empty unless it needs putting right.
    name: LongPath,
    origin: LongPath,
}

impl Pending {
    pub const NONE: Self = Self { copy: LongPath::new(), name: LongPath::new(), origin: LongPath::new() };

    pub fn clear(&mut self) {
        self.copy.truncate(0);
        self.name.truncate(0);
    }

    /// For a path that a search has come to.
    pub fn found(&mut self, path: &CStr) -> Option<&CStr> {
        Some(self.copy.push(session::copy_of(path)?.bytes()).c_str())
    }

    /// For the name that `requester` asked for.
    pub fn requested(&mut self, name: &CStr, requester: &LinkMap) -> Option<&CStr> {
        let name = Some(name.to_bytes()).filter(|name| name.contains(&b'/'))?;
        match name.strip_prefix(b"$ORIGIN/").or(name.strip_prefix(b"${ORIGIN}/")) {
            None => self.name.push(name),
            Some(rest) => match requester.name().to_bytes() {
                [] if !session::is_filtered() => self.name.push_target(program::EXECUTABLE)?,
                path @ [b'/', ..] => self.name.push(path),
                _ => return None,
            }
            .keep_folder()
            .push(b"/")
            .push(rest),
        };
        // A name that is loaded means that library, even if the file has been replaced since.
        if requester.namespace().any(|map| map.name() == self.name.c_str()) {
            return Some(self.name.c_str());
        }
        let copy = session::copy_of(self.name.c_str())?;
        self.origin.truncate(0);
        if !self.name.bytes().starts_with(b"/") {
            self.origin.push_working_folder()?.push(b"/");
        }
        self.origin.push(self.name.bytes());
        // More slashes make the loader allocate enough for the true strings.
        for _ in copy.bytes().len()..self.origin.bytes().len() {
            self.copy.push(b"/");
        }
        self.origin.keep_folder();
        Some(self.copy.push(copy.bytes()).c_str())
    }

    /// Returns whether the library that was just mapped is a copy.
    ///
    /// # Safety
    /// `map` must be the loader's whole record of it.
    pub unsafe fn finish(&mut self, map: *mut LinkMap) -> bool {
        let is_copy = !self.copy.bytes().is_empty();
        let overwrite =
            |old: usize, new: &CStr| unsafe { (old as *mut c_char).copy_from(new.as_ptr(), new.count_bytes() + 1) };
        if is_copy && !self.name.bytes().is_empty() && unsafe { (*map).name() } == self.copy.c_str() {
            overwrite(unsafe { (*map).name } as usize, self.name.c_str());
            if let Some(origin) = unsafe { find_origin(map, self.copy.keep_folder().c_str()) } {
                overwrite(origin, self.origin.c_str());
            }
        }
        self.clear();
        is_copy
    }
}

/// The private `l_origin` has no fixed offset, but comes right before `l_map_start` and `l_map_end`.
unsafe fn find_origin(map: *const LinkMap, expected: &CStr) -> Option<usize> {
    const WORDS: core::ops::Range<usize> = 64..128;
    let (bias, dynamic) = unsafe { ((*map).bias, (*map).dynamic) };
    WORDS.map(|index| unsafe { map.cast::<usize>().add(index).cast::<[usize; 3]>().read() }).find_map(|words| {
        let [origin, start, end] = words;
        let is_extent = start % PAGE == 0 && start >= bias && (start..end).contains(&dynamic);
        (is_extent && origin >= PAGE && origin != usize::MAX && unsafe { string_at(origin) } == expected)
            .then_some(origin)
    })
}
