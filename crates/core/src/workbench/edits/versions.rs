//! Chooses the version of an added import.
//!
//! A library can define a name several times, as libc has `realpath@GLIBC_2.2.5` and the default, `realpath@@GLIBC_2.3`.
//! A linker writes the default's version into the program. Given no version, glibc's loader takes the program for one
//! from before versions, and binds it to the library's first version if the name has one. Otherwise it binds the
//! default. So an import gets a version just where those two differ, and asks no more of the system than it must.

use std::collections::HashMap;

use bolt_web_elf::extend::Need;
use bolt_web_elf::{Elf, Version, abi};

use crate::{Error, Result};

/// The number of the first version that a library defines.
const FIRST_VERSION: u16 = 2;

const X86_64: &[abi::Machine] = &[abi::EM_X86_64];
const SINCE_2_17: &[abi::Machine] = &[abi::EM_X86_64, abi::EM_AARCH64];
const ALL: &[abi::Machine] = &[abi::EM_X86_64, abi::EM_AARCH64, abi::EM_RISCV];

/// Where glibc's first and default versions differ, for when its files are not at hand.
const GLIBC: &[(&str, &[abi::Machine], &str, &str)] = &[
    ("libc.so.6", X86_64, "2.3", "realpath"),
    (
        "libc.so.6",
        X86_64,
        "2.3.2",
        "pthread_cond_broadcast pthread_cond_destroy pthread_cond_init pthread_cond_signal pthread_cond_timedwait \
         pthread_cond_wait",
    ),
    ("libc.so.6", X86_64, "2.3.3", "nftw nftw64"),
    ("libc.so.6", X86_64, "2.3.4", "regexec"),
    ("libc.so.6", X86_64, "2.14", "memcpy"),
    ("libc.so.6", X86_64, "2.15", "posix_spawn posix_spawnp"),
    ("libc.so.6", SINCE_2_17, "2.22", "fmemopen"),
    ("libc.so.6", &[abi::EM_AARCH64], "2.24", "quick_exit"),
    ("libc.so.6", SINCE_2_17, "2.27", "glob glob64"),
    ("libc.so.6", ALL, "2.34", "pthread_kill"),
    (
        "libc.so.6",
        X86_64,
        "2.34",
        "lio_listio lio_listio64 timer_create timer_delete timer_getoverrun timer_gettime timer_settime",
    ),
    ("libm.so.6", SINCE_2_17, "2.23", "lgamma lgammaf lgammal"),
    ("libm.so.6", SINCE_2_17, "2.27", "exp2f expf log2f logf powf"),
    ("libm.so.6", SINCE_2_17, "2.29", "exp exp2 log log2 pow"),
    (
        "libm.so.6",
        &[abi::EM_RISCV],
        "2.31",
        "totalorder totalorderf totalorderf128 totalorderf32 totalorderf32x totalorderf64 totalorderf64x totalorderl \
         totalordermag totalordermagf totalordermagf128 totalordermagf32 totalordermagf32x totalordermagf64 \
         totalordermagf64x totalordermagl",
    ),
    ("libm.so.6", SINCE_2_17, "2.32", "exp10f"),
    ("libm.so.6", SINCE_2_17, "2.35", "hypot hypotf"),
];

/// What a library defines.
struct Library<'a> {
    /// The address and version of each definition of a name.
    definitions: HashMap<&'a [u8], Vec<(u64, Option<Version<'a>>)>>,
    first_version: Option<&'a [u8]>,
}

impl<'a> Library<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let elf = Elf::parse(bytes).ok()?;
        let (versions, mut definitions) = (elf.versions(), HashMap::<_, Vec<_>>::new());
        for symbol in elf.dynamic_symbols.iter().filter(|symbol| symbol.is_defined()) {
            definitions.entry(symbol.name).or_default().push((symbol.value, versions.of(symbol.index)));
        }
        let first_version = versions.iter().find(|&(number, _)| number == FIRST_VERSION).map(|(_, first)| first.name);
        Some(Self { definitions, first_version })
    }

    /// The first definition of `name` whose version passes `test`.
    fn find(&self, name: &str, test: impl Fn(&Version<'_>) -> bool) -> Option<(u64, Version<'a>)> {
        let all = self.definitions.get(name.as_bytes())?;
        all.iter().find_map(|&(address, version)| Some((address, version.filter(&test)?)))
    }
}

/// The libraries that a file needs, in the order in which the loader searches them, with those that are at hand.
pub(super) struct Libraries<'a> {
    elf: &'a Elf<'a>,
    all: Vec<(Vec<u8>, Option<Library<'a>>)>,
}

impl<'a> Libraries<'a> {
    pub fn new(elf: &'a Elf<'a>, needed: Vec<Vec<u8>>, at_hand: impl Fn(&[u8]) -> Option<&'a [u8]>) -> Self {
        let open = |name: Vec<u8>| {
            let library = at_hand(&name).and_then(Library::read);
            (name, library)
        };
        Self { elf, all: needed.into_iter().map(open).collect() }
    }

    /// What an import of `name` must ask for to get the default.
    pub fn default_need(&self, name: &str) -> Option<Need> {
        for (library, file) in &self.all {
            let Some(file) = file else {
                let Some(version) = self.known_default(library, name) else { continue };
                return Some(need(library, format!("GLIBC_{version}").as_bytes()));
            };
            if !file.definitions.contains_key(name.as_bytes()) {
                continue;
            }
            let (default, version) = file.find(name, |version| version.is_default)?;
            let (oldest, _) = file.find(name, |version| file.first_version == Some(version.name))?;
            return (oldest != default).then(|| need(library, version.name));
        }
        None
    }

    /// Whether one of those at hand has `name`.
    pub fn define(&self, name: &str) -> bool {
        self.all.iter().filter_map(|(_, file)| file.as_ref()).any(|file| file.definitions.contains_key(name.as_bytes()))
    }

    /// Which library is to define `name@version`.
    pub fn need_of(&self, name: &str, version: &str) -> Result<Need> {
        let version = version.as_bytes();
        let defines = |file: &Library<'_>| file.find(name, |defined| defined.name == version).is_some();
        if let Some((library, _)) = self.all.iter().find(|(_, file)| file.as_ref().is_some_and(defines)) {
            return Ok(need(library, version));
        }
        // Of the rest, all that is known is what the file needs of them already, such as other `GLIBC_` versions.
        let family = |version: &[u8]| version.split(u8::is_ascii_digit).next().map(<[u8]>::to_vec);
        let versions = self.elf.versions();
        let likelihood = |library: &[u8]| {
            let needed = || versions.iter().map(|(_, needed)| needed).filter(|needed| needed.library == Some(library));
            let is_glibcs = version.starts_with(b"GLIBC_");
            [
                is_glibcs && self.known_default(library, name).is_some(),
                needed().any(|needed| needed.name == version),
                is_glibcs && library == b"libc.so.6",
                needed().any(|needed| family(needed.name) == family(version)),
                !is_glibcs && needed().next().is_none() && library != b"libc.so.6",
            ]
        };
        let unseen =
            self.all.iter().filter(|(_, file)| file.is_none()).map(|(library, _)| (likelihood(library), library));
        let mut unseen: Vec<_> = unseen.filter(|(likelihood, _)| likelihood.contains(&true)).collect();
        unseen.sort_by_key(|&(likelihood, _)| std::cmp::Reverse(likelihood));
        let wanted = format!("{name}@{}", version.escape_ascii());
        match unseen[..] {
            [] => Err(Error::new(format!("no library that the file needs defines {wanted}"))),
            [(best, _), (next, _), ..] if best == next && !best[1] => Err(Error::new(format!(
                "only the libraries' files can tell which of them defines {wanted}: run bolt-web-cli patch where they are"
            ))),
            [(_, library), ..] => Ok(need(library, version)),
        }
    }

    /// Whether some library is neither at hand nor glibc's.
    pub fn are_partly_unknown(&self) -> bool {
        self.all.iter().any(|(library, file)| file.is_none() && !GLIBC.iter().any(|row| row.0.as_bytes() == *library))
    }

    fn known_default(&self, library: &[u8], name: &str) -> Option<&'static str> {
        let mut rows = GLIBC.iter().filter(|row| row.0.as_bytes() == library && self.elf.format.is_64);
        rows.find(|row| row.1.contains(&self.elf.header.machine) && row.3.split(' ').any(|it| it == name))
            .map(|row| row.2)
    }
}

fn need(library: &[u8], version: &[u8]) -> Need {
    Need { library: library.into(), version: version.into() }
}
