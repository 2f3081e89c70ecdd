//! Whether a call installs a seccomp filter, after which the kernel may kill the process for any other system call.
//!
//! Most programs import `syscall` and many `prctl`, so it is the constant arguments that tell.
//!
//! ```text
//!     mov $22, %edi;  call prctl              mov $317, %edi;  call syscall
//! ```

use bolt_web_isa::Abi;

const PR_SET_SECCOMP: u64 = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Callee {
    Prctl,
    /// The function of that name, or the instruction: the system call's number counts as the first argument.
    Syscall,
}

/// `first` and `second` are the constants that those arguments may be.
pub(crate) fn installs_filter(abi: &Abi, callee: Callee, first: &[u64], second: &[u64]) -> bool {
    match callee {
        Callee::Prctl => first.contains(&PR_SET_SECCOMP),
        Callee::Syscall => {
            first.contains(&abi.seccomp_call) || first.contains(&abi.prctl_call) && second.contains(&PR_SET_SECCOMP)
        }
    }
}

/// Whether [`installs_filter`] can hold of a call with this first argument.
pub(crate) fn is_telling(abi: &Abi, first: u64) -> bool {
    [PR_SET_SECCOMP, abi.prctl_call, abi.seccomp_call].contains(&first)
}
