//! Taking the entry jumps of unpatched functions out, so that they run their original code at no cost. x86-64 only.
//!
//! Each such jump replaces one whole instruction, and either is right at any moment. The code is not made writable:
//! a second mapping of it is changed, made executable, and moved over the first. That mapping is of the same file, for
//! the sake of programs and tools that read `/proc/self/maps`.

use core::ops::Range;
use core::slice;
use core::sync::atomic::Ordering::Relaxed;

use bolt_web_format::config::RemovableJump;

use super::{UNPATCHED, state, switches};
use crate::arch::number;
use crate::module::{self, config};
use crate::proc::Status;
use crate::sys::{self, MREMAP_FIXED, MREMAP_MAYMOVE, PAGE, PROT_READ, Result};

const MREMAP_DONTUNMAP: usize = 4;
/// Each changed piece may become a mapping of its own, and a process may have only 65,530.
const MOST_PIECES: usize = 2048;

/// Keeps a mapping of the segment's first page, from which a mapping of all of it can be grown with no descriptor.
/// Getting it takes that page away for a moment, which shows the file's bytes meanwhile. So this is done before the
/// program can have changed or remapped its code.
#[inline(never)]
pub fn prepare() {
    // An emulator that cannot wipe memory on fork gets the remapping wrong too.
    if config().removable_jumps == 0 || !module::state().wipes.load(Relaxed) {
        return;
    }
    let (segment, spare) = (module::address(config().sleeping_segment), module::address(config().spare_page));
    // SAFETY: the first page stays mapped throughout, and the spare one is the runtime's.
    let kept = unsafe {
        let move_page = |from, to| sys::call(number::MREMAP, [from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to]);
        take_page(segment).and_then(|page| {
            // What the process has changed in the page goes along with each move.
            let contents = take_page(page);
            move_page(contents.unwrap_or(page), segment)?;
            contents.and_then(|_| move_page(page, spare))?;
            sys::call(number::MPROTECT, [spare, PAGE, PROT_READ])
        })
    };
    state().may_sleep.store(kept.and_then(|_| make_readable(segment, PAGE)).is_ok(), Relaxed);
}

/// Moves a page to a new address, and leaves the old one mapped to the same part of the file.
unsafe fn take_page(address: usize) -> Result<usize> {
    unsafe { sys::call(number::MREMAP, [address, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP]) }
}

/// Makes the code of the functions with these indices agree with their switches. Fails if one cannot be woken.
/// `lock` takes the lock, unless the caller has it.
pub fn follow_switches<Guard>(indices: Range<usize>, lock: impl FnOnce() -> Guard) -> Result {
    state().may_sleep.load(Relaxed).then(lock).map_or(Ok(()), |_guard| change_code(indices))
}

#[inline(never)]
fn change_code(indices: Range<usize>) -> Result {
    let segment = module::address(config().sleeping_segment);
    let size = (config().sleeping_size as usize).next_multiple_of(PAGE);
    let piece = (size / MOST_PIECES).next_power_of_two().max(PAGE);
    let pieces = |span: Range<usize>| span.start / piece * piece..span.end.next_multiple_of(piece).min(size);
    let mut offsets = indices.clone().map(jump_of).filter(|jump| jump.length != 0).map(|jump| jump.offset as usize);
    let Some(lowest) = offsets.next() else { return Ok(()) };
    let to_read = pieces(lowest..offsets.next_back().unwrap_or(lowest) + 1);
    if let Err(error) = make_readable(segment + to_read.start, to_read.len()) {
        return if switches()[indices.start].load(Relaxed) == UNPATCHED { Ok(()) } else { Err(error) };
    }
    let changes = || indices.clone().filter_map(|index| change(segment, index));
    let Some(first) = changes().next() else { return Ok(()) };
    let (mut span, mut wakes, mut outcome) = (first.offset..first.offset, false, Ok(()));
    for change in changes() {
        span = span.start.min(change.offset)..change.offset + change.bytes.len();
        wakes |= change.wakes;
        outcome = outcome.and(if change.is_blocked { Err(sys::EEXIST) } else { Ok(()) });
    }
    // A debugger's breakpoints are in the copies.
    if !wakes && Status::read().is_ok_and(|status| status.is_debugged) {
        return Ok(());
    }
    let Range { mut start, end } = pieces(span);
    while start < end {
        let stays_writable = is_writable(segment + start);
        let mut pages = (start + PAGE..end).step_by(PAGE);
        let run = start..pages.find(|page| is_writable(segment + page) != stays_writable).unwrap_or(end);
        // A write of the program's own would be lost between the copy and the swap.
        if wakes || !stays_writable {
            outcome = outcome.and(replace(segment, run.clone(), stays_writable, |code| {
                // A switch may have been flipped since. Whoever did that is waiting for the lock.
                for Change { offset, bytes, .. } in changes().filter(|change| !change.is_blocked) {
                    let place =
                        offset.checked_sub(run.start).and_then(|start| code.get_mut(start..start + bytes.len()));
                    place.into_iter().for_each(|place| place.copy_from_slice(bytes));
                }
            }));
        }
        start = run.end;
    }
    if wakes { outcome } else { Ok(()) }
}

struct Change {
    /// In the segment.
    offset: usize,
    bytes: &'static [u8],
    wakes: bool,
    /// Somebody else, such as a debugger, has changed the bytes there.
    is_blocked: bool,
}

fn jump_of(index: usize) -> &'static RemovableJump {
    // SAFETY: the rewriter wrote one for each function, in order of address.
    unsafe { module::at(config().removable_jumps, index) }
}

fn change(segment: usize, index: usize) -> Option<Change> {
    let jump = jump_of(index);
    let (offset, length) = (jump.offset as usize, usize::from(jump.length));
    let present = unsafe { slice::from_raw_parts((segment + offset) as *const u8, length) };
    let wakes = switches()[index].load(Relaxed) != UNPATCHED;
    let (from, to) = if wakes { (&jump.asleep, &jump.awake) } else { (&jump.awake, &jump.asleep) };
    let holds = |bytes: &[u8; 5]| present.iter().eq(&bytes[..length]);
    (!holds(to)).then(|| Change { offset, bytes: &to[..length], wakes, is_blocked: !holds(from) })
}

/// Fails if the program has unmapped or protected some of these pages.
fn make_readable(address: usize, size: usize) -> Result<usize> {
    const MADV_POPULATE_READ: usize = 22;
    // SAFETY: it changes no byte.
    unsafe { sys::call(number::MADVISE, [address, size, MADV_POPULATE_READ]) }
}

/// Whether the program has made a page of its code writable.
fn is_writable(page: usize) -> bool {
    populate(page, PAGE).is_ok()
}

fn populate(address: usize, size: usize) -> Result<usize> {
    const MADV_POPULATE_WRITE: usize = 23;
    // SAFETY: it changes no byte.
    unsafe { sys::call(number::MADVISE, [address, size, MADV_POPULATE_WRITE]) }
}

/// Applies `edit` to these pages of the segment in one step.
fn replace(segment: usize, span: Range<usize>, stays_writable: bool, edit: impl FnOnce(&mut [u8])) -> Result {
    // SAFETY: nothing else knows of the second mapping, and it behaves as the first does.
    unsafe {
        let page = take_page(module::address(config().spare_page))?;
        let second = sys::call(number::MREMAP, [page, PAGE, span.end, MREMAP_MAYMOVE])
            .inspect_err(|_| sys::unmap(page, PAGE as u64))?;
        let (address, size) = (second + span.start, span.len());
        let outcome = sys::call(number::MPROTECT, [address, size, sys::PROT_READ_WRITE]).and_then(|_| {
            let _ = populate(address, size);
            let code = slice::from_raw_parts_mut(address as *mut u8, size);
            code.copy_from_slice(slice::from_raw_parts((segment + span.start) as *const u8, size));
            edit(code);
            sys::protect(
                address,
                size,
                sys::PROT_EXEC | if stays_writable { sys::PROT_READ_WRITE } else { PROT_READ },
            )?;
            sys::call(number::MREMAP, [address, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, segment + span.start])
                .map(drop)
        });
        let rest = if outcome.is_ok() { span.start } else { span.end };
        sys::unmap(second, rest as u64);
        outcome
    }
}
