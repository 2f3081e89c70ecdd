//! The names of tags and types, which depend on the file's CPU and system.
//!
//! Each kind of number has a range for the system's own use. Linux, Android and the BSDs fill those as GNU does. Solaris
//! fills the same ranges with other things: its DT_SUNW_SYMTAB has the number of DT_ANDROID_RELA.

use object::elf::{self as abi, DynamicTag, ProgramType, SectionType, SymbolBind, SymbolType};

use crate::{Elf, Symbol, llvm};

/// From DT_LOOS on. A dash is a number that is not in use.
const SOLARIS_TAGS: &str = "SUNW_AUXILIARY SUNW_RTLDINF SUNW_FILTER SUNW_CAP SUNW_SYMTAB SUNW_SYMSZ SUNW_SORTENT \
    SUNW_SYMSORT SUNW_SYMSORTSZ SUNW_TLSSORT SUNW_TLSSORTSZ SUNW_CAPINFO SUNW_STRPAD SUNW_CAPCHAIN SUNW_LDMACH - \
    SUNW_CAPCHAINENT - SUNW_CAPCHAINSZ - SUNW_PARENT - SUNW_ASLR - SUNW_RELAX - - - SUNW_NXHEAP - SUNW_NXSTACK";
const FIRST_SOLARIS_TAG: i64 = 0x6000_000d;
const SOLARIS_SECTIONS: &str = "SUNW_ancillary SUNW_capchain SUNW_capinfo SUNW_symsort SUNW_tlssort SUNW_LDYNSYM \
    SUNW_dof SUNW_cap SUNW_SIGNATURE SUNW_ANNOTATE SUNW_DEBUGSTR SUNW_DEBUG SUNW_move SUNW_COMDAT SUNW_syminfo \
    SUNW_verdef SUNW_verneed SUNW_versym";
const FIRST_SOLARIS_SECTION: i64 = 0x6fff_ffee;
const SOLARIS_SEGMENTS: &str = "SUNWBSS SUNWSTACK SUNWDTRACE SUNWCAP";
const FIRST_SOLARIS_SEGMENT: i64 = 0x6fff_fffa;

fn nth(names: &'static str, first: i64, number: i64) -> Option<&'static str> {
    names.split(' ').nth(number.checked_sub(first)?.try_into().ok()?).filter(|&name| name != "-")
}

/// Each name is without its prefix.
impl Elf<'_> {
    /// Whether the numbers that are left to the system mean what GNU and Android make of them.
    pub fn has_gnu_numbers(&self) -> bool {
        !self.is_for_solaris() && self.header.ident[7] != abi::ELFOSABI_HPUX.0 && self.header.machine != abi::EM_AMDGPU
    }

    fn is_for_solaris(&self) -> bool {
        self.header.ident[7] == abi::ELFOSABI_SOLARIS.0
            || self.interpreter().is_some_and(|path| path.ends_with(b"/amd64/ld.so.1") || path == b"/usr/lib/ld.so.1")
    }

    pub fn tag_name(&self, tag: DynamicTag) -> Option<&'static str> {
        match tag.0 {
            // Its number is also DT_ENCODING.
            _ if tag == abi::DT_PREINIT_ARRAY => Some("PREINIT_ARRAY"),
            FIRST_SOLARIS_TAG..=0x6fff_f000 if !self.has_gnu_numbers() => {
                nth(SOLARIS_TAGS, FIRST_SOLARIS_TAG, tag.0).filter(|_| self.is_for_solaris())
            }
            _ => self.names().dt.name(tag)?.strip_prefix("DT_"),
        }
    }

    pub fn section_type_name(&self, kind: SectionType) -> Option<&'static str> {
        match kind {
            _ if kind.is_os() && self.is_for_solaris() => nth(SOLARIS_SECTIONS, FIRST_SOLARIS_SECTION, kind.0.into()),
            llvm::SHT_LLVM_ADDRSIG => Some("LLVM_ADDRSIG"),
            llvm::SHT_LLVM_CALL_GRAPH_PROFILE => Some("LLVM_CALL_GRAPH_PROFILE"),
            llvm::SHT_LLVM_OLD_CALL_GRAPH_PROFILE => Some("LLVM_CALL_GRAPH_PROFILE_V0"),
            _ => self.names().sht.name(kind)?.strip_prefix("SHT_"),
        }
    }

    pub fn segment_type_name(&self, kind: ProgramType) -> Option<&'static str> {
        match kind.0 {
            0x6464_e550 if self.is_for_solaris() => Some("SUNW_UNWIND"),
            0x6fff_fffa..=0x6fff_ffff if self.is_for_solaris() => {
                nth(SOLARIS_SEGMENTS, FIRST_SOLARIS_SEGMENT, kind.0.into())
            }
            _ => self.names().pt.name(kind)?.strip_prefix("PT_"),
        }
    }

    pub fn symbol_type_name(&self, kind: SymbolType) -> Option<&'static str> {
        match kind {
            abi::STT_GNU_IFUNC if self.header.machine == abi::EM_AMDGPU => Some("AMDGPU_HSA_KERNEL"),
            abi::STT_GNU_IFUNC if !self.has_gnu_numbers() => None,
            _ => self.names().stt.name(kind)?.strip_prefix("STT_"),
        }
    }

    pub fn binding_name(&self, binding: SymbolBind) -> Option<&'static str> {
        let is_known = binding != abi::STB_GNU_UNIQUE || self.has_gnu_numbers();
        self.names().stb.name(binding).filter(|_| is_known)?.strip_prefix("STB_")
    }

    /// What a symbol has in place of a section: `UNDEF`, `ABS`, `COMMON`, or a CPU's own kind of common.
    pub fn special_section_name(&self, symbol: &Symbol<'_>) -> Option<&'static str> {
        const SHN_X86_64_LCOMMON: u16 = 0xff02;
        match symbol.raw_section {
            _ if symbol.section.is_some() => None,
            SHN_X86_64_LCOMMON if self.header.machine == abi::EM_X86_64 => Some("X86_64_LCOMMON"),
            number => self.names().shn.name(abi::SymbolSection(number))?.strip_prefix("SHN_"),
        }
    }

    /// Whether a symbol only says where code or data starts, as `$x` and `$d` do. Elsewhere names may start with `$`.
    pub fn is_mapping_symbol(&self, symbol: &Symbol<'_>) -> bool {
        let has_them = matches!(self.header.machine, abi::EM_ARM | abi::EM_AARCH64 | abi::EM_RISCV | abi::EM_CSKY);
        has_them && symbol.kind == abi::STT_NOTYPE && symbol.name.starts_with(b"$")
    }

    /// The bit of a function's address that chooses Thumb, MIPS16 or microMIPS, and is no part of where it starts.
    pub fn mode_bit(&self, symbol: &Symbol<'_>) -> u64 {
        u64::from(matches!(self.header.machine, abi::EM_ARM | abi::EM_MIPS) && symbol.is_function())
    }

    fn names(&self) -> &'static abi::Names {
        abi::machine_names(self.header.machine)
    }
}
