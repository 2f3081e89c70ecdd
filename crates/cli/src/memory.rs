//! The allocator and the worker threads, which must both make do with a limited address space.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

/// A large rewrite would spend a fifth of its time in glibc's allocator, and in the page faults that it causes.
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Says so and exits when memory runs out, where Rust would abort.
struct Allocator;

fn or_exit(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        let message = "error: there is not enough memory\n";
        // SAFETY: neither call allocates, and the message outlives them.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(1);
        }
    }
    block
}

// SAFETY: each call is passed on as it came.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { MiMalloc.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        or_exit(unsafe { MiMalloc.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

/// glibc would reserve 64 MB for each thread, for the few bytes that starting one takes.
pub fn share_one_libc_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Each step of a rewrite frees blocks of other sizes than the next one needs. So that those do not come on top,
/// memory goes back to the kernel at once, until [`keep_free_memory`].
pub fn release_free_memory() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    // A thread can give up only its own pages.
    rayon::spawn_broadcast(|_| mimalloc::collect(true));
    mimalloc::collect(true);
}

/// Memory that is used again soon need not be cleared again.
pub fn keep_free_memory() {
    const MILLISECONDS: libc::c_long = 1000;
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, MILLISECONDS);
}
