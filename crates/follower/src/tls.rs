//! Keeps room for the libraries' thread-local storage.
//!
//! The loader normally sizes a thread's static TLS once it has seen all the libraries. With an auditor it does so before
//! it has seen any, so they must fit in the 1.6 KB that are meant for `dlopen`. jemalloc, ThreadSanitizer and rustc's
//! libraries do not, and the program would not start. A tunable can add room, but that comes out of every thread's stack.
//! So the need is added up as the libraries are mapped, and if it is too great the loader is started again with that much.

use core::ffi::CStr;

use crate::libraries::LinkMap;
use crate::program::{self, Image};
use crate::protocol::Message;
use crate::session;
use crate::stack::{Stack, TUNABLES_MARK};
use crate::text::Text;

/// So much is taken without asking. The loader adds more than half of it for the auditor's sake.
const SLACK: usize = 512;
const DEFAULT_OPTIONAL: usize = 512;
/// That of a thread's control block, which no tunable raises.
const LARGEST_ALIGNMENT: usize = 64;
const OPTIONAL: &[u8] = b"glibc.rtld.optional_static_tls=";

pub struct Room {
    needed: usize,
    /// The next loader reads it, and writes to it.
    variable: Text<128>,
}

impl Room {
    pub const NONE: Self = Self { needed: 0, variable: Text::new() };

    /// For a library that is loaded before the program starts. Does not return if the loader has to start again.
    pub fn make_for(&mut self, library: &LinkMap, stack: Stack) -> Option<()> {
        let (size, alignment) = Image::open(library.name())?.thread_storage()?;
        if alignment > LARGEST_ALIGNMENT && library.needs_static_tls() {
            session::tell(Message::Abandoned, library.name());
            stack.hide_our_variables();
            return program::restart(stack);
        }
        self.needed += size + alignment;
        let number = |label| stack.strings().filter_map(|variable| number_after(label, variable)).last();
        let granted = number(TUNABLES_MARK).unwrap_or(0);
        if self.needed <= granted + SLACK {
            return Some(());
        }
        let theirs = number(OPTIONAL).map_or(DEFAULT_OPTIONAL, |all| all.saturating_sub(granted));
        let variable = self.variable.truncate(0).push(b"GLIBC_TUNABLES=").push(OPTIONAL);
        variable.push_number(theirs + self.needed).push(TUNABLES_MARK).push_number(self.needed);
        stack.replace_companion(variable.c_str())?;
        program::restart(stack)
    }
}

fn number_after(label: &[u8], variable: &CStr) -> Option<usize> {
    let tunables = variable.to_bytes().strip_prefix(b"GLIBC_TUNABLES=")?;
    let start = tunables.windows(label.len()).position(|window| window == label)? + label.len();
    let text = str::from_utf8(tunables[start..].split(|&byte| byte == b':').next()?).ok()?;
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| usize::from_str_radix(digits, 16)).ok()
}
