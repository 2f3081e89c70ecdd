//! The code that runs inside instrumented programs. It maps the profile, and takes the calls that probes make.
//!
//! It runs at any point of somebody else's program: before libc is ready, in a signal handler, on a small stack. So it
//! makes its own system calls, keeps its buffers in its state, never holds a descriptor between calls, and is built
//! for targets that leave vector registers alone. It can be copied to any address: it has no writable data, and no
//! constant holds a pointer.
#![no_std]
#![no_main]

mod arch;
mod descriptors;
mod environment;
mod hooks;
mod indirect;
#[cfg(target_arch = "x86_64")]
mod lanes;
mod lock;
mod module;
mod profile;
mod sys;
mod text;
mod trace;

/// The build turns each panic into a trap on the spot, so this is never called.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
