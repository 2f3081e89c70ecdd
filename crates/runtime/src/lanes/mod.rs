//! A slab for each thread, so that probes need no `lock` prefix. x86-64 only.
//!
//! A *lane* is an address where a slab is mapped, with a private page below it. Each way into moved code checks that
//! the thread has a lane in this process, and calls [`attach`] if not.
//!
//! - An executable's probes add the base of `%gs`, which is the distance from slab 0 to the lane. The check compares the
//!   thread pointer with the word below the slab. It fails for a new thread, which inherits its creator's `%gs`, and in
//!   a fork's child, where that word is wiped.
//! - A library's probes load the slab's address from thread-local storage. The check adds the thread's key, which is
//!   twice the *generation* it attached in, to the epoch, which is minus the current key, and wants a carry. A new
//!   thread's key is 0. A fork wipes the epoch, and starts a new generation. The first lane lies at a fixed address, so
//!   its thread has a quicker way: its key is one more, and the page below the lane holds an epoch that only it matches.
//!
//! Slabs are reused and never cleared, so nothing counts twice and a killed process loses nothing. When a thread cannot
//! have one, the whole process falls back on atomic counters.

mod claim;
mod fallback;

use core::mem::transmute;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

use bolt_web_format::Mode;
use bolt_web_format::config::{OWNER_PAGE_SIZE, Scheme};

use self::claim::Claimant;
use crate::lock::Guard;
use crate::module::{self, config, header, state};
use crate::profile::Profile;
use crate::sys::{self, MAP_ANONYMOUS, MREMAP_FIXED, MREMAP_MAYMOVE, Result};
use crate::{arch, hooks};

const MAX_LANES: usize = 1024;
const MAP_PRIVATE: usize = 2;

pub struct Lanes {
    generation: u32,
    /// Probes have become atomic, or could not and never will.
    fell_back: bool,
    claimant: Claimant,
    count: usize,
    lanes: [Lane; MAX_LANES],
}

struct Lane {
    slab: usize,
    thread_pointer: usize,
    /// 0 if the lane was taken by the child of a `vfork`, whose end says nothing about the thread it borrowed.
    tid: u32,
    /// When its slab was claimed. An older generation's slab belongs to another process.
    generation: u32,
}

fn has_scheme(scheme: Scheme) -> bool {
    config().scheme == scheme as u8
}

#[inline(never)]
pub fn attach(guard: &mut Guard) {
    if has_scheme(Scheme::Atomic) {
        return;
    }
    let (pid, guarded) = (guard.pid, &mut **guard);
    let (lanes, profile) = (&mut guarded.lanes, &mut guarded.profile);
    if module::wiped().epoch.load(Relaxed) == 0 {
        lanes.generation += 1;
        lanes.claimant.renew(pid);
        module::wiped().epoch.store((key(lanes.generation) as u64).wrapping_neg(), Relaxed);
    }
    if !lanes.fell_back {
        if state().wipes.load(Relaxed) && lanes.give_lane(profile, pid, guarded.environment.hardware2).is_ok() {
            return;
        }
        if let Err(error) = fallback::make_probes_atomic().and_then(|()| lanes.leave_inherited_lane()) {
            profile.give_up(error);
        }
        lanes.fell_back = true;
    }
    if has_scheme(Scheme::Segment) {
        // The checks go on failing, but the call returns at once.
        state().attached.store(true, Release);
    } else {
        set_thread_words(module::address(config().counters), key(lanes.generation));
    }
}

/// A library's two thread-local words: the slab, and the key.
fn thread_words() -> &'static [AtomicUsize; 2] {
    // SAFETY: the loader has written their offset.
    unsafe { &*(arch::thread_pointer().wrapping_add(state().thread_slot.load(Relaxed)) as *const [AtomicUsize; 2]) }
}

fn key(generation: u32) -> usize {
    2 * generation as usize
}

fn set_thread_words(slab: usize, key: usize) {
    thread_words()[0].store(slab, Relaxed);
    thread_words()[1].store(key, Release);
}

impl Lanes {
    fn give_lane(&mut self, profile: &mut Profile, pid: u32, hardware2: usize) -> Result {
        let thread_pointer = arch::thread_pointer();
        let index = self.find_free(thread_pointer).map_or_else(|| self.add(), Ok)?;
        let lane = &mut self.lanes[index];
        if lane.generation != self.generation {
            self.claimant.claim(profile, lane.slab)?;
            lane.generation = self.generation;
        }
        lane.thread_pointer = thread_pointer;
        lane.tid = if pid == self.claimant.pid() { sys::tid() } else { 0 };
        if has_scheme(Scheme::Segment) {
            arch::set_segment_base(lane.slab.wrapping_sub(module::address(config().counters)), hardware2)?;
            lane.owner().store(thread_pointer, SeqCst);
        } else {
            let key = key(self.generation) + usize::from(index == 0);
            lane.owner().store(key.wrapping_neg(), Relaxed);
            set_thread_words(lane.slab, key);
        }
        Ok(())
    }

    /// After a fork in a signal handler, the interrupted code may still hold the address of the parent's lane. So that
    /// lane must show slab 0 from now on.
    fn leave_inherited_lane(&self) -> Result {
        let thread_pointer = arch::thread_pointer();
        let is_inherited = |lane: &&Lane| lane.thread_pointer == thread_pointer && lane.generation != self.generation;
        self.lanes[..self.count].iter().filter(is_inherited).try_for_each(|lane| {
            let (first, size) = (module::address(config().counters), header().slab_size() as usize);
            // SAFETY: a size of 0 asks for one more mapping of shared memory, and the lane is the runtime's.
            unsafe { sys::call(arch::number::MREMAP, [first, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, lane.slab]) }
                .map(drop)
        })
    }

    /// No two live threads have the same pointer, so a lane with ours is ours, or a dead thread's.
    fn find_free(&self, thread_pointer: usize) -> Option<usize> {
        let lanes = &self.lanes[..self.count];
        let before_libc = arch::pointer_before_libc();
        (lanes.iter().position(|lane| [thread_pointer, before_libc].contains(&lane.thread_pointer)))
            .or_else(|| lanes.iter().position(|lane| lane.generation != self.generation))
            .or_else(|| lanes.iter().position(|lane| lane.release_if_dead(self.claimant.pid())))
    }

    /// The first lanes lie in the module's own segment, which `dlclose` unmaps.
    fn add(&mut self) -> Result<usize> {
        let lane = self.lanes.get_mut(self.count).ok_or(sys::EAGAIN)?;
        let size = OWNER_PAGE_SIZE + header().slab_size();
        let start = if (self.count as u64) < config().inner_lanes {
            module::address(config().counters) + (header().slab_size() + size * self.count as u64) as usize
        } else {
            unsafe { sys::map(0, size, MAP_PRIVATE | MAP_ANONYMOUS, None, 0) }?
        };
        sys::wipe_on_fork(start, OWNER_PAGE_SIZE)?;
        lane.slab = start + OWNER_PAGE_SIZE as usize;
        // Another thread may fork at any moment, and its child must not find half a lane.
        compiler_fence(Release);
        self.count += 1;
        Ok(self.count - 1)
    }
}

impl Lane {
    fn owner(&self) -> &AtomicUsize {
        // SAFETY: the page below the slab is the lane's.
        unsafe { &*(self.slab as *const AtomicUsize).sub(1) }
    }

    fn release_if_dead(&self, pid: u32) -> bool {
        if has_scheme(Scheme::ThreadLocal) {
            return self.tid != 0 && sys::thread_is_gone(pid, self.tid);
        }
        // A tid proves nothing here: a new thread can inherit both a dead one's %gs and its pointer, and pass the
        // check unseen. But a live thread's pointer points to itself. The second look is for a thread that started
        // just before the owner was cleared.
        let is_stale = || {
            let halves = [(0, self.thread_pointer as u32), (4, (self.thread_pointer >> 32) as u32)];
            halves.iter().any(|&(offset, half)| {
                matches!(sys::compare_word(self.thread_pointer + offset, half), Err(sys::EAGAIN | sys::EFAULT))
            })
        };
        is_stale() && {
            self.owner().store(0, SeqCst);
            is_stale()
        }
    }
}

/// The hooks' part: makes the thread pointer readable in a static program, and asks glibc to tell of forks.
pub fn prepare() {
    if has_scheme(Scheme::Segment) || header().mode() == Mode::Trace {
        arch::ensure_thread_pointer();
    }
    type Register = extern "C" fn(usize, usize, extern "C" fn(), *const module::State);
    // SAFETY: the loader wrote the function's address, or 0.
    if let Some(register) = unsafe { transmute::<usize, Option<Register>>(state().register_atfork.swap(0, Relaxed)) } {
        register(0, 0, after_fork, state());
    }
}

/// A signal handler outside this module may fork, and the child then returns into moved code past any check.
extern "C" fn after_fork() {
    if has_scheme(Scheme::Segment) || thread_words()[1].load(Relaxed) != 0 {
        hooks::attach();
    }
}

/// Keeps glibc from calling into a library that is gone.
pub fn forget_fork_handler() {
    type Finalize = extern "C" fn(*const module::State);
    if let Some(finalize) = unsafe { transmute::<usize, Option<Finalize>>(state().cxa_finalize.swap(0, Relaxed)) } {
        finalize(state());
    }
}
