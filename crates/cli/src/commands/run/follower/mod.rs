//! Our side of the follower, the library of `crates/follower` that goes into each process of a command.

pub mod protocol;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, mem, thread};

use memchr::memmem;
use object::elf::{EM_X86_64, PF_X, PT_LOAD};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, Object};
use protocol::{COMPANION, EXEC_CALLS, GLIBC_LOADER, LIBRARY, LOG, Message, Restraints, Settings};

const BLOB: &[u8] = include_bytes!("x86_64.elf");
const IS_AVAILABLE: bool = cfg!(target_arch = "x86_64");
/// A follower sends its message as soon as it has connected.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_MESSAGE: u64 = 8192;

/// Why no follower would be loaded into this program, if its headers say.
pub fn obstacle(program: &[u8]) -> Option<&'static str> {
    if !IS_AVAILABLE {
        return Some("commands are followed only on x86-64");
    }
    let is_native = |elf: ElfFile64<'_, Endianness>| elf.elf_header().e_machine(elf.endian()) == EM_X86_64;
    match loader(program) {
        _ if !ElfFile64::parse(program).is_ok_and(is_native) => Some("it is not an x86-64 ELF file"),
        None => Some("it is linked statically"),
        Some(loader) if !loader.to_string_lossy().contains(GLIBC_LOADER) => Some("its loader is not glibc's"),
        Some(_) => None,
    }
}

pub fn loader(program: &[u8]) -> Option<&Path> {
    let elf = ElfFile64::<Endianness>::parse(program).ok()?;
    let path = elf.elf_program_headers().iter().find_map(|header| header.interpreter(elf.endian(), program).ok()?)?;
    Some(OsStr::from_bytes(path).as_ref())
}

/// Whether it needs [`protocol::BYPASSES_LIBC`].
pub fn bypasses_libc(program: &[u8]) -> bool {
    ElfFile64::<Endianness>::parse(program).is_ok_and(|elf| elf.section_by_name(".go.buildinfo").is_some())
}

/// What goes in a libc's [`protocol::EXEC_SITES`].
pub fn exec_sites(libc: &[u8]) -> Vec<u8> {
    let Ok(elf) = ElfFile64::<Endianness>::parse(libc) else { return Vec::new() };
    let (endian, mut sites) = (elf.endian(), Vec::new());
    for load in elf.elf_program_headers() {
        if load.p_type(endian) == PT_LOAD && load.p_flags(endian).0 & PF_X.0 != 0 {
            let code = load.data(endian, libc).unwrap_or_default();
            let offsets = EXEC_CALLS.iter().flat_map(|call| memmem::find_iter(code, call));
            sites.extend(offsets.flat_map(|offset| load.p_vaddr(endian).wrapping_add(offset as u64).to_le_bytes()));
        }
    }
    sites
}

/// The follower of one run.
pub struct Follower {
    folder: PathBuf,
    listener: UnixListener,
}

impl Follower {
    /// Puts it in the run's folder.
    pub fn install(folder: &Path) -> io::Result<Self> {
        let mut restraints = Restraints::default();
        let status = fs::read("/proc/self/status").unwrap_or_default();
        status.split(|&byte| byte == b'\n').for_each(|line| restraints.read(line));
        let mut library = BLOB.to_vec();
        let settings = memmem::find(BLOB, &Settings::BLANK.folder).expect("the follower has settings");
        let mut set = |offset: usize, bytes: &[u8]| library[settings + offset..][..bytes.len()].copy_from_slice(bytes);
        set(offset_of!(Settings, folder), &[folder.as_os_str().as_bytes(), b"\0"].concat());
        set(offset_of!(Settings, restraints.tracer), &restraints.tracer.to_le_bytes());
        set(offset_of!(Settings, restraints.filters), &restraints.filters.to_le_bytes());
        fs::write(folder.join(LIBRARY), library)?;
        fs::write(folder.join(LOG), "")?;
        let address = SocketAddr::from_abstract_name(folder.file_name().unwrap_or_default().as_bytes())?;
        Ok(Self { folder: folder.to_owned(), listener: UnixListener::bind_addr(&address)? })
    }

    pub fn attach_to(&self, command: &mut Command) {
        if !IS_AVAILABLE {
            return;
        }
        let mut list = env::var_os("LD_AUDIT").map_or(Vec::new(), |theirs| [theirs.as_bytes(), b":"].concat());
        list.extend(self.folder.join(LIBRARY).as_os_str().as_bytes());
        let (name, value) = COMPANION.to_str().ok().and_then(|it| it.split_once('=')).expect("it is a variable");
        command.env("LD_AUDIT", OsString::from_vec(list)).env(name, value);
    }

    /// Hands `answer` each message that comes while `work` runs, and then those of the log.
    pub fn serve<T>(&self, mut answer: impl FnMut(Message, PathBuf) + Send, work: impl FnOnce() -> T) -> T {
        let result = thread::scope(|scope| {
            scope.spawn(|| {
                let is_open =
                    |it: &io::Result<_>| !it.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::InvalidInput);
                for stream in self.listener.incoming().take_while(is_open).flatten() {
                    receive(&stream).into_iter().for_each(|(message, path)| answer(message, path));
                }
            });
            let result = work();
            // SAFETY: a plain system call. It refuses new connections, and `accept` fails once none is waiting.
            unsafe { libc::shutdown(self.listener.as_raw_fd(), libc::SHUT_RDWR) };
            result
        });
        let log = fs::read(self.folder.join(LOG)).unwrap_or_default();
        log.split(|&byte| byte == 0).filter_map(parse).for_each(|(message, path)| answer(message, path));
        result
    }

    /// Finds a process that has shut us out of `/proc`, as key agents do: no lease is given on a file that is mapped.
    pub fn is_loaded(&self) -> bool {
        const F_SETSIG: libc::c_int = 10;
        // SAFETY: plain system calls. Whoever opens the file meanwhile makes the kernel signal us, so with one that
        // is ignored.
        fs::File::open(self.folder.join(LIBRARY)).is_ok_and(|file| unsafe {
            libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
            libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) != 0
                && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
        })
    }
}

fn receive(stream: &UnixStream) -> Option<(Message, PathBuf)> {
    // Any user can connect. Another can only have a name listed, and hardly keep us waiting.
    let is_trusted = is_from_our_user(stream);
    stream.set_read_timeout(Some(if is_trusted { PATIENCE } else { PATIENCE / 100 })).ok()?;
    let mut bytes = Vec::new();
    BufReader::new(stream.take(LONGEST_MESSAGE)).read_until(0, &mut bytes).ok()?;
    let (message, path) = parse(bytes.strip_suffix(b"\0")?)?;
    Some((if is_trusted { message } else { Message::ShutOut }, path))
}

fn parse(bytes: &[u8]) -> Option<(Message, PathBuf)> {
    use Message::*;
    let (&tag, path) = bytes.split_first()?;
    let mut all = [Prepare, Stage, Starting, Original, Debugged, Filtered, ShutOut, Abandoned, Unhooked].into_iter();
    Some((all.find(|&message| message as u8 == tag)?, OsString::from_vec(path.to_vec()).into()))
}

fn is_from_our_user(stream: &UnixStream) -> bool {
    // SAFETY: all zeros are a valid `ucred`, which the call fills.
    unsafe {
        let (mut peer, mut size) = (mem::zeroed::<libc::ucred>(), size_of::<libc::ucred>() as libc::socklen_t);
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
            == 0
            && peer.uid == libc::geteuid()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_follower_is_built_from_the_present_sources() {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../follower/build.sh");
        let hash = std::process::Command::new(script).arg("--hash").output().unwrap().stdout;
        assert_eq!(String::from_utf8(hash).unwrap(), include_str!("sources.sha256"), "run {script}");
    }
}
