//! Making every probe atomic while the program runs.
//!
//! Each increment has a prefix, `gs` or the idle `ds`, whose place `lock` can take. The code is never writable: a copy
//! is patched, made executable, and moved over the old pages in one step, which other threads cannot see half done.

use core::slice;

use super::MAP_PRIVATE;
use crate::module::{self, config};
use crate::sys::{self, MAP_ANONYMOUS, PAGE, Result};

const LOCK: u8 = 0xf0;

#[inline(never)]
pub fn make_probes_atomic() -> Result {
    let first = module::address(config().first_prefix);
    let start = first & !(PAGE - 1);
    let size = (module::address(config().last_prefix) + 1).next_multiple_of(PAGE) - start;
    // SAFETY: the rewriter put all prefixes in one readable segment, and the copy behaves as the original does.
    unsafe {
        let address = sys::map(0, size as u64, MAP_PRIVATE | MAP_ANONYMOUS, None, 0)?;
        let copy = slice::from_raw_parts_mut(address as *mut u8, size);
        copy.copy_from_slice(slice::from_raw_parts(start as *const u8, size));
        let mut offset = first - start;
        for &step in slice::from_raw_parts(module::at::<u8>(config().prefixes, 0), config().prefixes_size as usize) {
            offset += usize::from(step);
            if step != u8::MAX {
                copy[offset] = LOCK;
            }
        }
        sys::put_code(address, size, start, false).inspect_err(|_| sys::unmap(address, size as u64))
    }
}
