//! Names what a file is when it is not what was asked for, with the way to get from it to one that is.

use std::fmt;

const DECOMPRESS: &str = "decompress it first";
const UNPACK: &str = "unpack it first";

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Foreign {
    what: &'static str,
    /// How to get at what it holds, whatever that is.
    remedy: Option<&'static str>,
    /// How to get from it to an ELF file.
    way_to_elf: Option<&'static str>,
}

const fn plain(what: &'static str) -> Foreign {
    Foreign { what, remedy: None, way_to_elf: None }
}

const fn wrapper(what: &'static str, remedy: &'static str) -> Foreign {
    Foreign { remedy: Some(remedy), ..plain(what) }
}

const fn near_elf(what: &'static str, way: &'static str) -> Foreign {
    Foreign { way_to_elf: Some(way), ..plain(what) }
}

const SCRIPT: Foreign = near_elf("a script", "use the program that it starts");
const MACH_O: Foreign = plain("a macOS (Mach-O) file");
const PROFILE: Foreign = near_elf("a bolt-web profile", "give the program that it was taken of");
const UTF_16: Foreign = wrapper("UTF-16 text", "save it as UTF-8");
const ZSTD: Foreign = wrapper("a zstd file", DECOMPRESS);
const LZ4: Foreign = wrapper("an LZ4 file", DECOMPRESS);
const TEXT: Foreign = plain("a text file");

const SIGNATURES: &[(&[u8], Foreign)] = &[
    (b"\x7fELF", plain("an ELF file")),
    (b"#!", SCRIPT),
    (b"\xef\xbb\xbf#!", SCRIPT),
    (b"!<arch>\ndebian-binary", wrapper("a Debian package", UNPACK)),
    (b"!<arch>\n", near_elf("an archive of object files", "extract one with ar")),
    (b"!<thin>\n", near_elf("a thin archive", "open the files that it names")),
    (b"\xed\xab\xee\xdb", wrapper("an RPM package", UNPACK)),
    (b"MZ", plain("a Windows or UEFI (PE) program")),
    (b"\xcf\xfa\xed\xfe", MACH_O),
    (b"\xce\xfa\xed\xfe", MACH_O),
    (b"\xfe\xed\xfa", MACH_O),
    (b"\xca\xfe\xba\xbe", plain("a universal Mach-O file or a Java class")),
    (b"\xca\xfe\xba\xbf", MACH_O),
    (b"\0asm", plain("a WebAssembly module")),
    (b"BC\xc0\xde", near_elf("LLVM bitcode", "compile it without -flto, or link it")),
    (b"\x1f\x8b", wrapper("a gzip file", DECOMPRESS)),
    (b"\xfd7zXZ\0", wrapper("an xz file", DECOMPRESS)),
    (b"\x5d\0\0", wrapper("an LZMA file", DECOMPRESS)),
    (b"\x28\xb5\x2f\xfd", ZSTD),
    // pzstd starts with a frame to be skipped.
    (b"\x50\x2a\x4d\x18", ZSTD),
    (b"\x04\x22\x4d\x18", LZ4),
    // The older format, which Linux is packed in.
    (b"\x02\x21\x4c\x18", LZ4),
    (b"BZh", wrapper("a bzip2 file", DECOMPRESS)),
    (b"PK\x03\x04", wrapper("a zip archive", UNPACK)),
    (b"7z\xbc\xaf\x27\x1c", wrapper("a 7-Zip archive", UNPACK)),
    (b"hsqs", wrapper("a SquashFS image", UNPACK)),
    (b"BWPROF", PROFILE),
    (b"BWPSET", PROFILE),
    (b"PERFILE2", near_elf("a recording by perf", "give `report` or `optimize` the program first, and then this")),
    (b"2ELIFREP", plain("a big-endian machine's recording by perf")),
    (b"version https://git-lfs", wrapper("a Git LFS pointer", "fetch the file with git lfs pull")),
    (b"\xff\xfe", UTF_16),
    (b"\xfe\xff", UTF_16),
];

const LINKER_SCRIPT_COMMANDS: [&str; 9] =
    ["GROUP (", "GROUP(", "INPUT (", "INPUT(", "OUTPUT_FORMAT", "OUTPUT_ARCH", "ENTRY(", "SECTIONS\n", "SECTIONS {"];

impl Foreign {
    pub fn of(file: &[u8]) -> Option<Self> {
        if let Some(&(_, kind)) = SIGNATURES.iter().find(|(signature, _)| file.starts_with(signature)) {
            return Some(kind);
        }
        let start = &file[..file.len().min(4096)];
        let holds = |text: &&str| memchr::memmem::find(start, text.as_bytes()).is_some();
        match () {
            () if file.is_empty() => Some(plain("an empty file")),
            () if start.get(257..262) == Some(b"ustar") => Some(wrapper("a tar archive", UNPACK)),
            () if is_coff_object(start) => Some(plain("a Windows (COFF) object file")),
            () if start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) => None,
            () if LINKER_SCRIPT_COMMANDS.iter().any(holds) => {
                Some(near_elf("a linker script", "use the library that it names"))
            }
            () => Some(TEXT),
        }
    }

    /// Whether it holds other files, packed or compressed.
    pub fn is_container(self) -> bool {
        matches!(self.remedy, Some(UNPACK | DECOMPRESS))
    }

    /// Whether it is text of no kind that we know.
    pub fn is_plain_text(self) -> bool {
        self == TEXT
    }
}

/// COFF has no signature. An object starts with its CPU and has no optional header; a big object or an import starts
/// with no CPU and an impossible number of sections.
fn is_coff_object(file: &[u8]) -> bool {
    /// i386, x86-64, ARM, ARM64 and ARM64EC.
    const MACHINES: [u16; 5] = [0x14c, 0x8664, 0x1c4, 0xaa64, 0xa641];
    let is_machine = |at: usize| MACHINES.iter().any(|machine| file.get(at..at + 2) == Some(&machine.to_le_bytes()));
    is_machine(0) && file.get(16..18) == Some(&[0, 0]) || file.starts_with(b"\0\0\xff\xff") && is_machine(6)
}

/// Completes the sentence "this is ..." for a file that is not what was wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch {
    found: Option<Foreign>,
    wanted: &'static str,
}

impl Mismatch {
    pub(crate) const ELF: &str = "an ELF file";

    /// `wanted` has its article, as in "an edit list".
    pub fn new(file: &[u8], wanted: &'static str) -> Self {
        Self { found: Foreign::of(file), wanted }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(found) = self.found else { return write!(formatter, "not {}", self.wanted) };
        write!(formatter, "{}, not {}", found.what, self.wanted)?;
        let advice = found.remedy.or(found.way_to_elf.filter(|_| self.wanted == Self::ELF));
        advice.map_or(Ok(()), |advice| write!(formatter, ": {advice}"))
    }
}
