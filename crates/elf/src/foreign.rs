//! Names what a file is when it is not ELF, with the way to get from it to one that is.

const SIGNATURES: &[(&[u8], &str)] = &[
    (b"#!", "a script, not an ELF file: use the program that it starts"),
    (b"\xef\xbb\xbf#!", "a script, not an ELF file: use the program that it starts"),
    (b"!<arch>\ndebian-binary", "a Debian package, not an ELF file: unpack it first"),
    (b"!<arch>\n", "an archive of object files, not a single ELF file"),
    (b"!<thin>\n", "a thin archive, which only names its members: open those"),
    (b"\xed\xab\xee\xdb", "an RPM package, not an ELF file: unpack it first"),
    (b"MZ", "a Windows or UEFI (PE) program, not an ELF file"),
    (b"\xcf\xfa\xed\xfe", "a macOS (Mach-O) file, not an ELF file"),
    (b"\xce\xfa\xed\xfe", "a macOS (Mach-O) file, not an ELF file"),
    (b"\xfe\xed\xfa", "a macOS (Mach-O) file, not an ELF file"),
    (b"\xca\xfe\xba\xbe", "a universal Mach-O file or a Java class, not an ELF file"),
    (b"\0asm", "a WebAssembly module, not an ELF file"),
    (b"BC\xc0\xde", "LLVM bitcode, not an ELF file: compile it without -flto, or link it"),
    (b"\x1f\x8b", "a gzip file, not an ELF file: decompress it first"),
    (b"\xfd7zXZ\0", "an xz file, not an ELF file: decompress it first"),
    (b"\x28\xb5\x2f\xfd", "a zstd file, not an ELF file: decompress it first"),
    (b"BZh", "a bzip2 file, not an ELF file: decompress it first"),
    (b"PK\x03\x04", "a zip archive, not an ELF file: unpack it first"),
];

const LINKER_SCRIPT_COMMANDS: [&str; 5] = ["GROUP (", "GROUP(", "INPUT (", "INPUT(", "OUTPUT_FORMAT"];

/// Completes the sentence "this is ...".
pub(crate) fn describe(data: &[u8]) -> &'static str {
    if data.is_empty() {
        return "an empty file, not an ELF file";
    }
    if let Some((_, description)) = SIGNATURES.iter().find(|(signature, _)| data.starts_with(signature)) {
        return description;
    }
    let start = &data[..data.len().min(1024)];
    if start.get(257..262) == Some(b"ustar") {
        "a tar archive, not an ELF file: unpack it first"
    } else if start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        "not an ELF file"
    } else if LINKER_SCRIPT_COMMANDS.iter().any(|command| memchr::memmem::find(start, command.as_bytes()).is_some()) {
        "a linker script, not an ELF file: use the library that it names"
    } else {
        "a text file, not an ELF file"
    }
}
