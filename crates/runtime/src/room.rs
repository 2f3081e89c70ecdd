//! How much of the disk a profile takes.
//!
//! Making a file longer takes a descriptor. So at start-up the profile gets all the length that it may ever need, as a
//! hole, which takes no space. But a write through a mapping into a hole raises `SIGBUS` if the disk is full. So each
//! part gets its blocks before any probe can reach it: a few at start-up, and more on demand from [`reserve_mapped`].

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bolt_web_format::Mode;
use bolt_web_format::trace::CHUNK_SIZE;

use crate::environment::Environment;
use crate::module::{self, header, is_filtered, may_call, state};
use crate::sys::{self, File, MAP_SHARED, Result};
use crate::{proc, trace};

/// Room for 12.5 million events.
const LOG_MEGABYTES: u64 = 192;
/// Under a filter the log cannot grow, so it takes all its space at once.
const FILTERED_LOG_MEGABYTES: u64 = 32;
/// A run starts with blocks for this many more chunks.
const SPARE_CHUNKS: u64 = 128;
const SMALLEST_PAGE: usize = 4096;

/// How many chunks the log may have.
pub fn log_limit(environment: &Environment) -> u64 {
    let default = if may_call() { LOG_MEGABYTES } else { FILTERED_LOG_MEGABYTES };
    let megabytes = environment.settings.trace_megabytes.map_or(default, |wanted| wanted.min(1 << 22));
    if header().mode() == Mode::Trace { (megabytes << 20) / CHUNK_SIZE as u64 } else { 0 }
}

/// Where a file with one slab and this many chunks ends.
pub fn log_end(chunks: u64) -> u64 {
    header().slab(1).start + chunks * CHUNK_SIZE as u64
}

/// Sets [`module::State::room`], and reserves what a small run needs. The header and the slabs are mapped.
#[inline(never)]
pub fn make(file: &File, environment: &Environment) -> Result {
    if header().mode() == Mode::Trace {
        return make_for_log(file, log_limit(environment));
    }
    if !is_filtered() {
        // A copy of a profile may have holes anywhere.
        let used = module::tally().slabs.load(Relaxed);
        file.allocate(0..header().slab(used).start)?;
        #[cfg(target_arch = "x86_64")]
        if crate::lanes::are_possible() {
            let room = lengthen(file, header().slab_size(), used - 1, module::config().lanes, 8);
            state().room.store(room, Relaxed);
            crate::lanes::set_aside(file);
        }
    }
    Ok(())
}

fn make_for_log(file: &File, limit: u64) -> Result {
    let reserved = &module::tally().reserved_chunks;
    let used = reserved.load(Relaxed).min(limit);
    let mut room = used;
    if !is_filtered() {
        file.allocate(0..log_end(used))?;
        room = lengthen(file, CHUNK_SIZE as u64, used, limit, 4);
    }
    // With no log, calls are still counted.
    let Ok(log) = map_log(file, room * CHUNK_SIZE as u64) else { return Ok(()) };
    let wanted = if may_call() { room.min(module::tally().chunks.load(Relaxed) + SPARE_CHUNKS) } else { room };
    if used < wanted && reserve(file, log_end(used)..log_end(wanted), log + used as usize * CHUNK_SIZE).is_ok() {
        reserved.fetch_max(wanted, Relaxed);
    }
    trace::set_log(log);
    state().room.store(room, Relaxed);
    Ok(())
}

/// A fini hook cannot tell `dlclose` from `exit`, when other threads may still be logging. So the log stays mapped, and
/// a library that is loaded again takes the same mapping.
fn map_log(file: &File, size: u64) -> Result<usize> {
    let may_be_mapped = module::config().displaced_start == 0 && !is_filtered();
    let earlier = may_be_mapped.then(|| proc::shared_mapping(&file.status().ok()?, log_end(0), size)).flatten();
    // SAFETY: the kernel picks the address.
    earlier.map_or_else(|| unsafe { sys::map(0, size, MAP_SHARED, Some(file), log_end(0)) }, Ok)
}

/// Makes the file long enough for `most` units after slab 0, of which `used` have blocks, or for as many as fit in one
/// `share` of the free space. Returns how many that is.
#[inline(never)]
fn lengthen(file: &File, unit: u64, used: u64, most: u64, share: u64) -> u64 {
    let within = |size: u64| size.saturating_sub(log_end(0)) / unit;
    let present = || file.status().map_or(0, |status| within(status.size));
    let wanted = most.min(used + file.free_space() / share / unit);
    if present() < wanted {
        let allowed = wanted.min(within(proc::file_size_limit()));
        // Unlike `ftruncate`, this cannot shorten a file that another process has just made longer.
        if present() < allowed {
            let _ = file.write_zero_at(log_end(0) + allowed * unit - 1);
        }
    }
    wanted.min(present())
}

/// Gives disk blocks to a range of the file, which is mapped at `address`.
pub fn reserve(file: &File, range: Range<u64>, address: usize) -> Result {
    if file.allocate(range.clone())? { Ok(()) } else { reserve_mapped(address, range.end - range.start) }
}

/// Does the same with no descriptor, and with the one system call that every program with threads is allowed.
#[inline(never)]
pub fn reserve_mapped(address: usize, size: u64) -> Result {
    (address..address + size as usize).step_by(SMALLEST_PAGE).try_for_each(sys::write_same_word)
}
