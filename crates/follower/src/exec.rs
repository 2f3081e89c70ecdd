//! Goes along into the programs that a process starts, whatever environment it gives them.
//!
//! `posix_spawn`, `system` and `execvp` reach `execve` within libc, where no symbol can be interposed. So the system
//! call instruction itself is replaced, in memory, by a call of [`execute`]. That may run in a `vfork` child or a
//! signal handler, so it changes no static and takes no lock.

use core::arch::naked_asm;
use core::slice;

use crate::libraries::LinkMap;
use crate::program::{self, Kind};
use crate::protocol::{COMPANION, EXEC_CALLS, EXEC_SITES, LIBRARY, Message};
use crate::session;
use crate::stack::{self, string_at};
use crate::sys::{self, File, PAGE, PROT_EXEC, PROT_READ, PROT_WRITE, Status};

/// `libc` must not have run yet.
pub fn hook(libc: &LinkMap) -> Option<()> {
    const JUMP_THROUGH_NEXT_WORD: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
    let mut list = session::entry_of(&Status::of(libc.name())?);
    let list = File::open(list.push(EXEC_SITES.as_bytes()).c_str(), sys::O_RDONLY)?;
    // Writing through this file leaves no page writable and executable, even for a moment.
    let memory = (!session::is_filtered()).then(|| File::open(c"/proc/self/mem", sys::O_RDWR))??;
    // This library may be out of a call's reach.
    let steps = unsafe { sys::map(libc.bias.saturating_sub(PAGE), PAGE, PROT_READ | PROT_EXEC, 0, None) }?;
    let step = |index: usize| steps + 16 * index;
    for (index, entry) in [enter::<{ sys::EXECVE }> as *const (), enter::<{ sys::EXECVEAT }> as _].iter().enumerate() {
        memory.write_at(step(index), &JUMP_THROUGH_NEXT_WORD)?;
        memory.write_at(step(index) + JUMP_THROUGH_NEXT_WORD.len(), &entry.addr().to_le_bytes())?;
    }
    list.read_at::<usize>(0)?;
    for site in (0..).map_while(|index| list.read_at::<usize>(8 * index)).map(|address| libc.bias + address) {
        let found: [u8; 7] = memory.read_at(site)?;
        let target = step(EXEC_CALLS.iter().position(|call| *call == found)?);
        let [a, b, c, d] = i32::try_from(target.wrapping_sub(site + 5) as isize).ok()?.to_le_bytes();
        // A call and a two-byte no-op.
        memory.write_at(site, &[0xe8, a, b, c, d, 0x66, 0x90])?;
    }
    Some(())
}

/// Keeps the registers that a system call does.
#[unsafe(naked)]
extern "C" fn enter<const NUMBER: usize>() {
    naked_asm!(
        "push rbp", "mov rbp, rsp",
        "push r9", "push r8", "push r10", "push rdx", "push rsi", "push rdi",
        "mov rsi, rsp", "mov edi, {number}", "and rsp, -16", "call {execute}", "lea rsp, [rbp - 48]",
        "pop rdi", "pop rsi", "pop rdx", "pop r10", "pop r8", "pop r9",
        "pop rbp", "ret",
        number = const NUMBER, execute = sym execute,
    )
}

extern "C" fn execute(number: usize, arguments: &[usize; 6]) -> isize {
    let (folder, path, variables) = match number {
        sys::EXECVE => (sys::AT_FDCWD, arguments[0], 2),
        _ => (arguments[0], arguments[1], 3),
    };
    let as_given = || unsafe { sys::raw(number, *arguments) };
    let Some(kind) = announce(folder, path) else { return as_given() };
    let can_be_staged = kind == Kind::WithoutGlibcLoader && number == sys::EXECVE;
    let launcher = can_be_staged.then(|| session::launcher_of(unsafe { string_at(path) })).flatten();
    let attempt = |list: usize| {
        let mut arguments = *arguments;
        arguments[variables] = list;
        if let Some(launcher) = &launcher {
            // If this fails, as in a folder that is mounted noexec, the original runs.
            unsafe { sys::call(number, [launcher.c_str().as_ptr() as usize, arguments[1], list]) };
        }
        unsafe { sys::raw(number, arguments) }
    };
    with_our_variables(arguments[variables], kind != Kind::Foreign, attempt).unwrap_or_else(as_given)
}

/// Tells `run` of the program, if there is one. Where this library cannot be reached, every program is foreign.
#[inline(never)]
fn announce(folder: usize, path: usize) -> Option<Kind> {
    const X_OK: usize = 1;
    const R_OK: usize = 4;
    let opened = File::open_at(folder, path, sys::O_PATH);
    // `fexecve` gives a descriptor and an empty path.
    let link = session::link_to(opened.as_ref().map_or(folder as u32 as usize, |file| file.0));
    let is_plain = opened.is_some() && folder == sys::AT_FDCWD;
    let name = if is_plain { unsafe { string_at(path) } } else { link.c_str() };
    Status::of(name).filter(Status::is_regular)?;
    unsafe { sys::call(sys::ACCESS, [name.as_ptr() as usize, X_OK]) }?;
    // `access` leaves out the capabilities that a process which has changed its user is about to lose.
    let library = session::path_of(LIBRARY.as_bytes());
    let is_reachable = session::is_reachable()
        && unsafe { sys::call(sys::ACCESS, [library.c_str().as_ptr() as usize, R_OK]) }.is_some();
    session::tell(if is_reachable { Message::Starting } else { Message::ShutOut }, name);
    Some(if is_reachable { program::kind_of(name) } else { Kind::Foreign })
}

/// Attempts with our variables, or else without them. Fails if there is no room for that.
#[inline(never)]
fn with_our_variables(given: usize, is_followed: bool, attempt: impl Fn(usize) -> isize) -> Option<isize> {
    const E2BIG: isize = 7;
    let audit = stack::audit_variable();
    let (name, library) = audit.bytes().split_at("LD_AUDIT=".len());
    let given = unsafe { stack::until_null(given as *const usize) };
    let theirs = given
        .iter()
        .map(|&variable| unsafe { string_at(variable) })
        .filter(|&it| it != audit.c_str() && !stack::is_companion(it));
    // The loader heeds every `LD_AUDIT`, so another can stay. It may name this library among others.
    let mut lists = theirs.clone().filter_map(|variable| variable.to_bytes().strip_prefix(name));
    let is_named = lists.any(|list| list.split(|&byte| byte == b':').any(|path| path == library));
    // Valgrind's launcher gives this to its tool, which needs the original code of the program that it simulates.
    let is_followed = is_followed && !theirs.clone().any(|it| it.to_bytes().starts_with(b"VALGRIND_LAUNCHER="));
    let ours = [audit.c_str(), COMPANION].into_iter().filter(|_| is_followed && !is_named);
    let all = theirs.chain(ours);
    let fill_and_attempt = |zeros: &mut [usize]| {
        zeros.iter_mut().zip(all).for_each(|(slot, variable)| *slot = variable.as_ptr() as usize);
        Some(attempt(zeros.as_ptr() as usize)).filter(|&result| result != -E2BIG)
    };
    let count = given.len() + 3;
    // What a `vfork` child maps stays in its parent, so the stack comes first.
    if let Some(list) = [0; 512].get_mut(..count) {
        return fill_and_attempt(list);
    }
    unsafe {
        let list = sys::map(0, 8 * count, PROT_READ | PROT_WRITE, 0, None)?;
        let result = fill_and_attempt(slice::from_raw_parts_mut(list as *mut usize, count));
        sys::call(sys::MUNMAP, [list, 8 * count]);
        result
    }
}
