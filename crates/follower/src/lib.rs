//! The library through which `run` follows a command. glibc's loader loads it into each process, as `LD_AUDIT` names
//! it, and calls it at each step of loading (see rtld-audit(7)). It uses no libc and keeps no descriptor.
//!
//! It replaces the [`program`] and its [`libraries`] by their copies, and goes along through [`exec`]. Whatever fails,
//! the original runs and `run` is told.

#![no_std]

mod exec;
mod libraries;
mod program;
#[path = "../../cli/src/commands/run/follower/protocol.rs"]
mod protocol;
mod session;
mod stack;
mod sys;
mod text;
mod tls;

use core::ffi::{CStr, c_char};

use libraries::{LinkMap, Pending};
use protocol::Message;
use stack::Stack;
use tls::Room;

struct State {
    /// Until the program and its libraries are loaded.
    stack: Option<Stack>,
    is_hooked: bool,
    room: Room,
    /// A debugger sets its breakpoints by the originals, so they must run.
    is_debugged: bool,
    pending: Pending,
}

static mut STATE: State =
    State { stack: None, is_hooked: false, room: Room::NONE, is_debugged: false, pending: Pending::NONE };

/// # Safety
/// Only for the loader's calls, which it makes one at a time.
unsafe fn state() -> &'static mut State {
    let state = &raw mut STATE;
    unsafe { &mut *state }
}

/// The library's `DT_INIT`.
#[unsafe(no_mangle)]
unsafe extern "C" fn bolt_web_follower_start(_count: i32, arguments: *mut usize, variables: *mut usize) {
    let stack = Stack { pointer: unsafe { arguments.sub(1) }, variables };
    unsafe { state() }.stack = Some(stack);
    if program::is_replaced(stack) {
        return;
    }
    if session::is_debugged() {
        unsafe { state() }.is_debugged = true;
        session::tell(Message::Debugged, program::EXECUTABLE);
    } else if stack.get(stack::AT_BASE) != 0 {
        program::replace(stack);
    } else if !stack.strings().any(|variable| variable.to_bytes().starts_with(b"LD_TRACE_LOADED_OBJECTS=")) {
        // The loader was run as a command, other than by `ldd`, and has mapped the program that it was given.
        session::note_original(unsafe { stack::string_at(*arguments) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn la_version(offered: u32) -> u32 {
    offered.min(2)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, requester: &&LinkMap, step: u32) -> *const c_char {
    const LA_SER_ORIG: u32 = 1;
    let (State { pending, is_debugged, .. }, path) = unsafe { (state(), CStr::from_ptr(name)) };
    if *is_debugged {
        return name;
    }
    pending.clear();
    let copy = if step == LA_SER_ORIG { pending.requested(path, requester) } else { pending.found(path) };
    copy.map_or(name, CStr::as_ptr)
}

/// Returns no flags, so that calls between modules do not pass through the loader.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: *mut LinkMap, namespace: isize, _cookie: *mut usize) -> u32 {
    let state = unsafe { state() };
    let (is_copy, map) = unsafe { (state.pending.finish(map), &*map) };
    let path = map.name().to_bytes();
    // The executable and the vDSO have no path.
    match !is_copy && path.contains(&b'/') {
        true if state.is_debugged => session::tell(Message::Debugged, map.name()),
        true => session::note_original(map.name()),
        false => {}
    }
    // A debugger would lose track of a new loader.
    if let Some(stack) = state.stack.filter(|_| namespace == 0 && path.contains(&b'/') && !state.is_debugged) {
        state.room.make_for(map, stack);
    }
    if path.ends_with(b"/libc.so.6") {
        match exec::hook(map) {
            Some(()) => state.is_hooked = true,
            None => session::tell(Message::Unhooked, map.name()),
        }
    }
    0
}

/// The list of modules is first consistent before any constructor runs.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_activity(_cookie: *mut usize, activity: u32) {
    const LA_ACT_CONSISTENT: u32 = 0;
    let state = unsafe { state() };
    let stack = state.stack.take_if(|_| activity == LA_ACT_CONSISTENT);
    if let Some(stack) = stack.filter(|_| state.is_hooked && !session::keeps_variables(program::EXECUTABLE)) {
        stack.hide_our_variables();
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it only stops the process.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
