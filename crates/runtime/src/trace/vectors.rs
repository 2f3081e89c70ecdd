//! Keeping vector registers across system calls.
//!
//! On AArch64 with SVE and on RISC-V a system call discards them, and on AArch64 it also ends SME's streaming mode. A
//! probe may run where they hold a function's arguments. They can take 8 KB, which is too much for a small stack, so
//! threads take turns at one area in the runtime's state.

#[cfg(target_arch = "x86_64")]
pub fn making_system_calls<T>(mut work: impl FnMut() -> T) -> Option<T> {
    Some(work())
}

#[cfg(not(target_arch = "x86_64"))]
pub use self::saving::{Area, making_system_calls};

#[cfg(not(target_arch = "x86_64"))]
mod saving {
    use core::cell::UnsafeCell;
    use core::sync::atomic::AtomicUsize;
    use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

    use crate::{arch, module};

    /// Several time slices' worth. A holder that takes longer may have left by `longjmp`.
    const MOST_TRIES: u32 = 1 << 25;

    #[repr(align(16))]
    pub struct Area {
        bytes: UnsafeCell<[u8; arch::VECTOR_AREA_SIZE]>,
        /// A thread pointer with its lowest bit set, or 0.
        holder: AtomicUsize,
    }

    /// Runs `work`, unless the area stays taken, as by the code that this signal handler has interrupted.
    pub fn making_system_calls<T, F: FnMut() -> T>(mut work: F) -> Option<T> {
        extern "C" fn run<T, F: FnMut() -> T>((work, result): &mut (F, Option<T>)) {
            *result = Some(work());
        }
        if arch::vector_kind() == 0 {
            return Some(work());
        }
        let (area, thread) = (&module::state().trace.vectors, arch::thread_pointer() | 1);
        let tries = (0..MOST_TRIES).map(|_| area.holder.compare_exchange(0, thread, Acquire, Relaxed));
        tries.take_while(|&outcome| outcome != Err(thread)).find_map(Result::ok)?;
        let (mut job, function) = ((work, None), run::<T, F> as *const () as usize);
        // SAFETY: `run` takes that argument, and this thread holds the area.
        unsafe { arch::call_saving_vectors([&raw mut job as usize, 0, 0], function, area.bytes.get() as usize) };
        area.holder.store(0, Release);
        job.1
    }
}
