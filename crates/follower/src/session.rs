//! The follower's side of the [protocol](crate::protocol).

use core::ffi::CStr;

use crate::protocol::{self, Message, Restraints, Settings};
use crate::sys::{self, File, Status};
use crate::text::{LongPath, ShortPath, Text};

static SETTINGS: Settings = Settings::BLANK;

fn settings() -> &'static Settings {
    // The file no longer holds what the compiler put there.
    core::hint::black_box(&SETTINGS)
}

fn folder() -> &'static [u8] {
    CStr::from_bytes_until_nul(&settings().folder).unwrap_or_default().to_bytes()
}

pub fn path_of(name: &[u8]) -> ShortPath {
    let mut path = ShortPath::new();
    path.push(folder()).push(b"/").push(name);
    path
}

pub fn entry_of(status: &Status) -> ShortPath {
    path_of(&protocol::entry_name(status.stamp()))
}

/// Not after a change of user or of root folder, nor once the run is over.
pub fn is_reachable() -> bool {
    File::open(path_of(protocol::LIBRARY.as_bytes()).c_str(), sys::O_RDONLY).is_some()
}

fn restraints() -> Restraints {
    let (mut found, mut line, mut buffer) = (Restraints::default(), Text::<40>::new(), [0; 512]);
    let Some(file) = File::open(c"/proc/thread-self/status", sys::O_RDONLY) else { return found };
    while let Some(size @ 1..) = file.read(&mut buffer) {
        for part in buffer[..size].split_inclusive(|&byte| byte == b'\n') {
            line.push(part);
            if part.ends_with(b"\n") {
                found.read(line.bytes());
                line.truncate(0);
            }
        }
    }
    found
}

pub fn is_debugged() -> bool {
    ![0, settings().restraints.tracer].contains(&restraints().tracer)
}

/// Whether the command has installed a seccomp filter, which may kill it for a call that the loader would not make.
pub fn is_filtered() -> bool {
    restraints().filters > settings().restraints.filters
}

/// The path of the instrumented copy of `original`, if it is to be used. Waits while `run` makes it.
pub fn copy_of(original: &CStr) -> Option<ShortPath> {
    let entry = entry_of(&Status::of(original).filter(Status::is_regular)?);
    let status = Status::of(entry.c_str()).or_else(|| {
        (is_reachable() && !is_filtered()).then(|| tell(Message::Prepare, original))?;
        Status::of(entry.c_str())
    })?;
    (status.size() != 0).then_some(entry)
}

/// Whether the program may start others without libc, and so must pass our variables on itself.
pub fn keeps_variables(program: &CStr) -> bool {
    Status::of(program)
        .is_some_and(|it| Status::of(entry_of(&it).push(protocol::BYPASSES_LIBC.as_bytes()).c_str()).is_some())
}

/// What to execute in place of a program that will not load this library, if it has a copy.
pub fn launcher_of(program: &CStr) -> Option<ShortPath> {
    if is_filtered() || is_debugged() {
        return None;
    }
    let mut path = entry_of(&Status::of(program)?);
    if Status::of(path.push(protocol::LAUNCHERS.as_bytes()).c_str()).is_none() {
        tell(Message::Stage, program);
    }
    path.push(b"/").push(program.to_bytes().rsplit(|&byte| byte == b'/').next()?);
    // It may be there already.
    unsafe { sys::call(sys::SYMLINK, [protocol::STAGED_COPY.as_ptr() as usize, path.c_str().as_ptr() as usize]) };
    Status::of(path.c_str()).map(|_| path)
}

/// Says that a file runs uncounted, and why if `run` cannot know.
pub fn note_original(path: &CStr) {
    let message = match () {
        () if !is_reachable() => Message::ShutOut,
        () if is_filtered() => Message::Filtered,
        () => Message::Original,
    };
    tell(message, path);
}

#[inline(never)]
pub fn tell(message: Message, path: &CStr) {
    let is_filtered = is_filtered();
    let mut text = LongPath::new();
    text.push(&[message as u8]);
    // To `run`, a relative path or one through `/proc/self` would mean another file.
    let opened = if is_filtered { None } else { File::open(path, sys::O_PATH) };
    if opened.is_none_or(|file| text.push_target(link_to(file.0).c_str()).is_none()) {
        text.push(path.to_bytes());
    }
    let bytes = text.c_str().to_bytes_with_nul();
    let is_logged = ![Message::Prepare, Message::Stage].contains(&message) && log(bytes).is_some();
    if !is_logged && !is_filtered {
        send(bytes);
    }
}

pub fn link_to(descriptor: usize) -> ShortPath {
    let mut link = ShortPath::new();
    link.push(b"/proc/thread-self/fd/").push_number(descriptor);
    link
}

fn log(bytes: &[u8]) -> Option<usize> {
    const PRLIMIT: usize = 302;
    const RLIMIT_FSIZE: usize = 1;
    // A write past the limit would raise `SIGXFSZ`. glibc makes this system call too, as it starts.
    let mut limits = [0usize; 2];
    unsafe { sys::call(PRLIMIT, [0, RLIMIT_FSIZE, 0, &raw mut limits as usize]) }
        .filter(|_| limits[0] == usize::MAX)?;
    let log = File::open(path_of(protocol::LOG.as_bytes()).c_str(), sys::O_APPEND_ONLY)?;
    unsafe { sys::call(sys::WRITE, [log.0, bytes.as_ptr() as usize, bytes.len()]) }
}

/// Returns when `run` has dealt with the message, or has ended.
fn send(bytes: &[u8]) -> Option<usize> {
    const AF_UNIX: u8 = 1;
    const SOCK_STREAM: usize = 1;
    const MSG_NOSIGNAL: usize = 0x4000;
    let mut address = Text::<110>::new();
    address.push(&[AF_UNIX, 0, 0]).push(folder().rsplit(|&byte| byte == b'/').next()?);
    let socket = File(unsafe { sys::call(sys::SOCKET, [AF_UNIX.into(), SOCK_STREAM | sys::O_CLOEXEC]) }?);
    unsafe {
        sys::call(sys::CONNECT, [socket.0, address.bytes().as_ptr() as usize, address.bytes().len()])?;
        sys::call(sys::SENDTO, [socket.0, bytes.as_ptr() as usize, bytes.len(), MSG_NOSIGNAL])?;
    }
    socket.read(&mut [0])
}
