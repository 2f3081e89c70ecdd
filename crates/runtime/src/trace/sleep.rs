//! Taking the entry jumps of unpatched functions out, so that they run their original code at no cost. x86-64 only.
//!
//! Each such jump replaces one whole instruction, and either is right at any moment. The code is never writable: a
//! second mapping of it is changed, made executable, and moved over the first. That mapping is of the same file, for
//! the sake of programs and tools that read `/proc/self/maps`.

use core::ops::Range;
use core::slice;
use core::sync::atomic::Ordering::Relaxed;

use bolt_web_format::config::RemovableJump;

use super::{UNPATCHED, switches};
use crate::arch::number;
use crate::environment::Environment;
use crate::module::{self, config};
use crate::sys::{self, MREMAP_FIXED, MREMAP_MAYMOVE, PAGE, Result};

const MREMAP_DONTUNMAP: usize = 4;
const MADV_POPULATE_WRITE: usize = 23;
/// Each changed piece may become a mapping of its own, and a process may have only 65,530.
const MOST_PIECES: usize = 2048;

/// Makes the code of the functions with these indices agree with their switches. Fails if one cannot be woken.
#[inline(never)]
pub fn follow_switches(indices: Range<usize>, environment: &mut Environment) -> Result {
    // An emulator that cannot wipe memory on fork gets the remapping wrong too.
    if config().removable_jumps == 0 || !module::state().wipes.load(Relaxed) {
        return Ok(());
    }
    let segment = module::address(config().sleeping_segment);
    let changes = || indices.clone().filter_map(|index| change(segment, index));
    let (mut span, mut wakes) = (usize::MAX..0, false);
    for (offset, bytes, is_waking) in changes() {
        span = span.start.min(offset)..offset + bytes.len();
        wakes |= is_waking;
    }
    // A debugger's breakpoints are in the copies.
    if span.is_empty() || !wakes && environment.is_debugged() {
        return Ok(());
    }
    let size = (config().sleeping_size as usize).next_multiple_of(PAGE);
    let piece = (size / MOST_PIECES).next_power_of_two().max(PAGE);
    let span = (span.start / piece * piece).max(PAGE)..span.end.next_multiple_of(piece).min(size);
    let outcome = replace(segment, span.clone(), |code| {
        // A switch may have been flipped since. Whoever did that is waiting for the lock.
        for (offset, bytes, _) in changes() {
            let place = offset.checked_sub(span.start).and_then(|start| code.get_mut(start..start + bytes.len()));
            place.into_iter().for_each(|place| place.copy_from_slice(bytes));
        }
    });
    if wakes { outcome } else { Ok(()) }
}

/// Where in the segment a function's code must change, to what, and whether that wakes it. Bytes that somebody else has
/// changed are left alone.
fn change(segment: usize, index: usize) -> Option<(usize, &'static [u8], bool)> {
    // SAFETY: the rewriter wrote one for each function, and each lies in the segment.
    let jump: &RemovableJump = unsafe { module::at(config().removable_jumps, index) };
    let (offset, length) = (jump.offset as usize, usize::from(jump.length));
    let present = unsafe { slice::from_raw_parts((segment + offset) as *const u8, length) };
    let is_waking = switches()[index].load(Relaxed) != UNPATCHED;
    let (from, to) = if is_waking { (&jump.asleep, &jump.awake) } else { (&jump.awake, &jump.asleep) };
    (length != 0 && present.iter().eq(&from[..length])).then(|| (offset, &to[..length], is_waking))
}

/// Applies `edit` to these pages of the segment in one step. They do not include its first.
fn replace(segment: usize, span: Range<usize>, edit: impl FnOnce(&mut [u8])) -> Result {
    let second = map_again(segment, span.end)?;
    let (address, size) = (second + span.start, span.len());
    // SAFETY: nothing else knows of the second mapping, and it behaves as the first does.
    unsafe {
        let outcome = sys::call(number::MPROTECT, [address, size, sys::PROT_READ_WRITE]).and_then(|_| {
            let _ = sys::call(number::MADVISE, [address, size, MADV_POPULATE_WRITE]);
            let code = slice::from_raw_parts_mut(address as *mut u8, size);
            code.copy_from_slice(slice::from_raw_parts((segment + span.start) as *const u8, size));
            edit(code);
            sys::put_code(address, size, segment + span.start)
        });
        let rest = if outcome.is_ok() { span.start } else { span.end };
        sys::unmap(second + PAGE, (rest - PAGE) as u64);
        outcome
    }
}

/// Maps the file behind the segment once more, but for its first page, and returns where that page would be. It takes
/// no descriptor: the first page is split off, grown, and put back. Meanwhile it shows the file's bytes, as it always has.
fn map_again(segment: usize, size: usize) -> Result<usize> {
    // SAFETY: the first page stays mapped throughout.
    unsafe {
        let page = sys::call(number::MREMAP, [segment, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP])?;
        let grown = sys::call(number::MREMAP, [page, PAGE, size, MREMAP_MAYMOVE]);
        let page = grown.unwrap_or(page);
        if sys::call(number::MREMAP, [page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, segment]).is_err() {
            sys::unmap(page, PAGE as u64);
        }
        grown
    }
}
