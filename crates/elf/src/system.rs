//! Which operating system a file is for.
//!
//! The header's OSABI byte seldom says: NetBSD and OpenBSD leave it 0, as FreeBSD does on some CPUs. Their kernels go by
//! a note, which the C library's start files add. A file without those still names its loader or its C library.

use object::elf as abi;

use crate::Elf;

const OSABIS: [(u8, &str); 6] =
    [(1, "HP-UX"), (2, "NetBSD"), (4, "GNU Hurd"), (6, "Solaris"), (9, "FreeBSD"), (12, "OpenBSD")];
const NOTE_OWNERS: [&str; 5] = ["DragonFly", "FreeBSD", "Minix", "NetBSD", "OpenBSD"];
/// By the first word of a GNU ABI tag, less one. Linux is 0.
const TAGGED: [&str; 3] = ["GNU Hurd", "Solaris", "FreeBSD"];
/// The end of the interpreter's path, or the whole name of a needed library.
const LOADERS: [(&str, &str); 9] = [
    ("/ld-elf.so.1", "FreeBSD"),
    ("/ld-elf.so.2", "DragonFly"),
    ("/ld.elf_so", "NetBSD"),
    ("/usr/libexec/ld.so", "OpenBSD"),
    ("/amd64/ld.so.1", "Solaris"),
    ("/ldqnx-64.so.2", "QNX"),
    ("/system/runtime_loader", "Haiku"),
    ("libzircon.so", "Fuchsia"),
    ("libc.so.7", "FreeBSD"),
];

impl Elf<'_> {
    /// The name of the system that the file is marked for, unless that is Linux or none.
    pub fn other_system(&self) -> Option<&'static str> {
        let by_note = || {
            self.notes().into_iter().find_map(|note| {
                if note.name == abi::ELF_NOTE_GNU && note.kind == abi::NT_GNU_ABI_TAG {
                    return TAGGED.get(self.format.reader(note.contents).u32()?.checked_sub(1)? as usize).copied();
                }
                NOTE_OWNERS.into_iter().find(|owner| note.name == owner.as_bytes())
            })
        };
        let by_loader = || {
            let mut names = self.interpreter().into_iter().chain(self.needed_libraries());
            names.find_map(|name| {
                let is_named = |end: &str| {
                    if end.starts_with('/') { name.ends_with(end.as_bytes()) } else { name == end.as_bytes() }
                };
                LOADERS.into_iter().find(|(end, _)| is_named(end)).map(|(_, system)| system)
            })
        };
        let by_header = || match self.header.ident[7] {
            0 | 3 => None,
            osabi => Some(OSABIS.into_iter().find(|it| it.0 == osabi).map_or("another system", |it| it.1)),
        };
        by_note().or_else(by_loader).or_else(by_header)
    }
}
