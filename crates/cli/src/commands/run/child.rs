//! Runs a program as if the user had started it directly: signals reach it, and its end becomes ours.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{c_int, c_void, siginfo_t};

use crate::signals::{self, Handlers};

static CHILD: AtomicI32 = AtomicI32::new(0);

/// Outlives Ctrl-C and the like, so that a report can follow.
pub fn wait_for(command: &mut Command) -> io::Result<ExitStatus> {
    if signals::is_pending() {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let mut child = command.spawn()?;
    CHILD.store(child.id().cast_signed(), Ordering::Relaxed);
    let _forwarding = Handlers::install(forward, false);
    if let Some(signal) = signals::take_pending() {
        // SAFETY: a plain system call. The signal came as the child was being started.
        unsafe { libc::kill(child.id().cast_signed(), signal) };
    }
    child.wait()
}

extern "C" fn forward(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid `info`.
    unsafe {
        // What the terminal sends has reached the whole process group already.
        if (*info).si_code <= libc::SI_USER && (*info).si_pid() != child {
            libc::kill(child, signal);
        }
    }
}

/// Ends as the child did. If that was by a signal, this does not return.
pub fn imitate(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // SAFETY: plain system calls. A core dump of ours would replace the child's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
