//! The code that runs inside instrumented programs. It maps the profile, and takes the calls that probes make.
//!
//! It runs at any point of somebody else's program: before libc is ready, in a signal handler, on a small stack. So it
//! makes its own system calls, keeps its buffers in its state, and is built for targets that leave vector registers
//! alone. It can be copied to any address: it has no writable data, and no constant holds a pointer.
//!
//! A program may forbid itself any system call at any time, and cannot be asked whether it has. So all that needs a
//! file or a mapping is done when the module starts. Later calls are made only once what was set aside then is used up.
#![no_std]
#![no_main]

mod arch;
mod environment;
mod folders;
mod foreign;
mod hooks;
mod indirect;
#[cfg(target_arch = "x86_64")]
mod lanes;
mod lock;
mod module;
mod peers;
mod plt;
mod proc;
mod profile;
mod room;
mod sys;
mod text;
mod thread_id;
mod trace;

/// The build turns each panic into a trap on the spot, so this is never called.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
