//! What the kernel puts on a new process's stack: `argc`, the arguments, a null, the variables, a null, and the
//! auxiliary vector, which is pairs of a tag and a value.

use core::ffi::{CStr, c_char};
use core::slice;

use crate::protocol::{COMPANION, LIBRARY};
use crate::session;
use crate::text::ShortPath;

pub const AT_PHDR: usize = 3;
pub const AT_PHNUM: usize = 5;
pub const AT_BASE: usize = 7;
pub const AT_ENTRY: usize = 9;
const AT_IGNORE: usize = 1;

/// In a `GLIBC_TUNABLES` that stands in for the [`COMPANION`]: a tunable that the loader does not know.
pub const TUNABLES_MARK: &[u8] = b":bolt_web.static_tls=";

#[derive(Clone, Copy)]
pub struct Stack {
    /// Not to be relied on if the loader was run as a program.
    pub pointer: *mut usize,
    pub variables: *mut usize,
}

pub fn is_companion(variable: &CStr) -> bool {
    let is_marked = |rest: &[u8]| rest.windows(TUNABLES_MARK.len()).any(|window| window == TUNABLES_MARK);
    variable == COMPANION || variable.to_bytes().strip_prefix(b"GLIBC_TUNABLES=").is_some_and(is_marked)
}

/// # Safety
/// `list` must be null, or end with a null.
pub unsafe fn until_null<'a>(list: *const usize) -> &'a [usize] {
    if list.is_null() {
        return &[];
    }
    unsafe { slice::from_raw_parts(list, (0..).take_while(|&index| *list.add(index) != 0).count()) }
}

/// # Safety
/// A string must be there.
pub unsafe fn string_at<'a>(address: usize) -> &'a CStr {
    unsafe { CStr::from_ptr(address as *const c_char) }
}

/// The variable that has the loader load this library.
pub fn audit_variable() -> ShortPath {
    let mut variable = ShortPath::new();
    variable.push(b"LD_AUDIT=").push(session::path_of(LIBRARY.as_bytes()).bytes());
    variable
}

impl Stack {
    pub fn variables(self) -> &'static [usize] {
        unsafe { until_null(self.variables) }
    }

    pub fn strings(self) -> impl Iterator<Item = &'static CStr> {
        self.variables().iter().map(|&variable| unsafe { string_at(variable) })
    }

    /// Puts `new` last, so that it overrules any other of its name.
    pub fn replace_companion(self, new: &CStr) -> Option<()> {
        let (index, count) = (self.strings().position(is_companion)?, self.variables().len());
        // SAFETY: the program has not started, and all these words are within the list.
        unsafe {
            self.variables.add(index).copy_from(self.variables.add(index + 1), count - index - 1);
            *self.variables.add(count - 1) = new.as_ptr() as usize;
        }
        Some(())
    }

    fn slot(self, tag: usize) -> Option<*mut usize> {
        let pairs = unsafe { self.variables.add(self.variables().len() + 1) };
        let mut tags = (0..).map(|index| unsafe { pairs.add(2 * index) }).take_while(|&at| unsafe { *at } != 0);
        tags.find(|&at| unsafe { *at } == tag).map(|at| unsafe { at.add(1) })
    }

    pub fn get(self, tag: usize) -> usize {
        self.slot(tag).map_or(0, |slot| unsafe { *slot })
    }

    pub fn set(self, tag: usize, value: usize) {
        self.slot(tag).into_iter().for_each(|slot| unsafe { *slot = value });
    }

    /// Takes our two variables out. The loader has the address of the auxiliary vector, and other code looks for it
    /// right after the variables. Both are served if the two free words become a pair that is to be ignored.
    pub fn hide_our_variables(self) {
        let (audit, first, count) = (audit_variable(), self.variables, self.variables().len());
        let Some(one) = self.strings().position(|variable| variable == audit.c_str()) else { return };
        let Some(other) = self.strings().position(is_companion) else { return };
        // SAFETY: the program has not started, and all these words are within the list or its null.
        unsafe {
            for index in [one.max(other), one.min(other)] {
                first.add(index).copy_from(first.add(index + 1), count - index);
            }
            *first.add(count - 1) = AT_IGNORE;
        }
    }
}
