//! Finding a function in the vDSO, the small library that the kernel maps into every process. See `vdso(7)`.

use core::ffi::{CStr, c_char};

const PT_DYNAMIC: u32 = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;

/// The address of the function whose name ends with `ending`, as its start differs between CPUs. `base` may be 0.
#[inline(never)]
pub fn function(base: usize, ending: &[u8]) -> Option<usize> {
    // SAFETY: the kernel maps a whole ELF file there, which it has linked at address 0.
    let (word, half) = unsafe {
        let word = |offset: usize| *((base + offset) as *const usize);
        (word, |offset: usize| *((base + offset) as *const u32))
    };
    (base != 0).then_some(())?;
    let mut segments = (0..half(56) as u16 as usize).map(|index| word(32) + 56 * index);
    let dynamic = word(segments.find(|&segment| half(segment) == PT_DYNAMIC)? + 8);
    let tags = || (dynamic..).step_by(16).take_while(|&entry| word(entry) != 0);
    let value = |tag: usize| tags().find(|&entry| word(entry) == tag).map(|entry| word(entry + 8));
    let (count, names, table) = (half(value(DT_HASH)? + 4) as usize, value(DT_STRTAB)?, value(DT_SYMTAB)?);
    let name = |symbol: usize| unsafe { CStr::from_ptr((base + names + half(symbol) as usize) as *const c_char) };
    let mut symbols = (0..count).map(|index| table + 24 * index);
    symbols.find(|&symbol| name(symbol).to_bytes().ends_with(ending)).map(|symbol| base + word(symbol + 8))
}
