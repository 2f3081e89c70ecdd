//! Runs a program as if the user had started it directly: signals reach it, and its end becomes ours.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::{io, mem, ptr};

use libc::{c_int, c_void, siginfo_t};

use crate::signals::{self, Handlers};

static CHILD: AtomicI32 = AtomicI32::new(0);

/// Rust ignores `SIGPIPE` before `main`, and resets it for a child. So a constructor notes what we were given.
static WAS_PIPE_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: all zeros are a valid `sigaction`, which the call fills.
        let action = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
            action
        };
        WAS_PIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
    }
    note
};

/// Has the child ignore the signals that we were started with ignored.
fn pass_on_ignored_signals(command: &mut Command) {
    let pipe = if WAS_PIPE_IGNORED.load(Ordering::Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: plain system calls, which are safe after a fork too.
    unsafe {
        // While we ignore this, the kernel discards the child's status.
        let child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // A closure makes Rust use `execvp`, which hands a program for another CPU to the shell.
        if ![pipe, child].contains(&libc::SIG_IGN) {
            return;
        }
        command.pre_exec(move || {
            libc::signal(libc::SIGPIPE, pipe);
            libc::signal(libc::SIGCHLD, child);
            Ok(())
        });
    }
}

/// Outlives Ctrl-C and the like, so that a report can follow.
pub fn wait_for(command: &mut Command) -> io::Result<ExitStatus> {
    if signals::is_pending() {
        return Err(io::ErrorKind::Interrupted.into());
    }
    pass_on_ignored_signals(command);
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
