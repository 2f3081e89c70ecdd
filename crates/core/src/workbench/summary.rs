//! What a file is, at a glance.

use bolt_web_elf::abi::{self, DynamicTag};
use bolt_web_elf::{DynamicEntry, FileKind, Note, STRING_TAGS};
use serde::Serialize;

use super::{Workbench, constant, text};
use crate::{Hex, hex_digits};

/// The tags whose value is an address, besides those in the range that is set aside for such.
const ADDRESS_TAGS: [DynamicTag; 16] = [
    abi::DT_PLTGOT,
    abi::DT_HASH,
    abi::DT_STRTAB,
    abi::DT_SYMTAB,
    abi::DT_RELA,
    abi::DT_REL,
    abi::DT_RELR,
    abi::DT_JMPREL,
    abi::DT_INIT,
    abi::DT_FINI,
    abi::DT_PREINIT_ARRAY,
    abi::DT_INIT_ARRAY,
    abi::DT_FINI_ARRAY,
    abi::DT_VERSYM,
    abi::DT_VERDEF,
    abi::DT_VERNEED,
];

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Summary {
    #[cfg_attr(
        feature = "typescript",
        tsify(type = r#""fixed" | "pie" | "static" | "static-pie" | "library" | "object" | "core" | "unknown""#)
    )]
    pub kind: &'static str,
    /// The kind in words, such as "shared library" or "kernel module".
    pub description: &'static str,
    pub machine: String,
    pub bits: u8,
    pub big_endian: bool,
    pub size: usize,
    /// How many bytes follow the ELF image.
    pub appended: usize,
    pub entry: Option<Hex>,
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub build_id: Option<String>,
    /// Whether it has no `.symtab`.
    pub stripped: bool,
    pub has_debug_info: bool,
    /// Whether it is the output of bolt-web.
    pub rewritten: bool,
    pub symbol_count: usize,
    pub dynamic_symbol_count: usize,
    pub relocation_count: usize,
    pub tables: Vec<TableRow>,
    pub dynamic: Vec<DynamicRow>,
    pub notes: Vec<NoteRow>,
    /// What could not be read.
    pub diagnostics: Vec<String>,
}

/// A relocation table, as the file stores it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct TableRow {
    pub name: String,
    pub encoding: &'static str,
    pub offset: Hex,
    pub size: u32,
    pub count: usize,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct DynamicRow {
    pub tag: String,
    pub value: Hex,
    /// The string, flags or section that the value stands for.
    pub meaning: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct NoteRow {
    pub owner: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub offset: Hex,
    pub size: usize,
}

impl Workbench<'_> {
    pub fn summary(&self) -> Summary {
        let elf = self.elf();
        let tables = self.map.tables().iter().filter(|table| table.size > 0).map(|table| TableRow {
            name: table.name.clone(),
            encoding: table.encoding.name(),
            offset: table.offset.into(),
            size: table.size.try_into().unwrap_or(u32::MAX),
            count: table.original_ids.len(),
        });
        Summary {
            kind: kind_name(elf.kind()),
            description: self.description(),
            machine: machine_name(elf.header.machine),
            bits: 8 * elf.format.word_size() as u8,
            big_endian: elf.format.big_endian,
            size: elf.data.len(),
            appended: elf.data.len() - elf.image_end().0 as usize,
            entry: (elf.header.entry.0 != 0).then_some(elf.header.entry.into()),
            interpreter: elf.interpreter().map(text),
            soname: elf.soname().map(text),
            needed: elf.needed_libraries().into_iter().map(text).collect(),
            build_id: elf.build_id().map(hex_digits),
            stripped: elf.symbols.is_empty(),
            has_debug_info: elf.has_dwarf(),
            rewritten: bolt_web_elf::extend::rewritten(elf).is_some(),
            symbol_count: elf.symbols.len(),
            dynamic_symbol_count: elf.dynamic_symbols.len(),
            relocation_count: self.map.len(),
            tables: tables.collect(),
            dynamic: elf.dynamic.iter().map(|entry| self.dynamic_row(entry)).collect(),
            notes: elf.notes().iter().map(note_row).collect(),
            diagnostics: self.diagnostics(),
        }
    }

    /// What could not be read.
    pub fn diagnostics(&self) -> Vec<String> {
        self.elf().diagnostics.iter().chain(&self.map.diagnostics).map(ToString::to_string).collect()
    }

    fn description(&self) -> &'static str {
        let elf = self.elf();
        if elf.is_debug_file() {
            "separate debug file"
        } else if elf.is_packed_by_upx() {
            "program packed by UPX"
        } else if elf.is_object() && elf.section_named(".modinfo").is_some() {
            "kernel module"
        } else {
            elf.kind().description()
        }
    }

    fn dynamic_row(&self, &DynamicEntry { tag, value }: &DynamicEntry) -> DynamicRow {
        let elf = self.elf();
        let meaning = match tag {
            abi::DT_FLAGS => Some(format!("{:?}", abi::DynamicFlags(value))),
            abi::DT_FLAGS_1 => Some(format!("{:?}", abi::DynamicFlags1(value))),
            abi::DT_PLTREL => abi::names().dt.name(DynamicTag(value.cast_signed())).map(str::to_owned),
            _ if STRING_TAGS.contains(&tag) => elf.dynamic_string(value).map(text),
            _ if tag.is_address() || ADDRESS_TAGS.contains(&tag) => {
                elf.section_at(bolt_web_elf::Address(value)).map(|section| text(section.name))
            }
            _ => None,
        };
        DynamicRow { tag: constant(elf.tag_name(tag), "DT_", tag.0.cast_unsigned()), value: Hex(value), meaning }
    }
}

fn note_row(note: &Note<'_>) -> NoteRow {
    let kind = constant(abi::NoteType::names(note.name).name(note.kind), "NT_", note.kind.0.into());
    NoteRow { owner: text(note.name), kind, offset: note.offset.into(), size: note.contents.len() }
}

fn kind_name(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Fixed => "fixed",
        FileKind::Pie => "pie",
        FileKind::Static => "static",
        FileKind::StaticPie => "static-pie",
        FileKind::Library => "library",
        FileKind::Object => "object",
        FileKind::Core => "core",
        FileKind::Unknown => "unknown",
    }
}

fn machine_name(machine: abi::Machine) -> String {
    match machine {
        abi::EM_X86_64 => "x86-64".into(),
        abi::EM_386 => "i386".into(),
        abi::EM_AARCH64 => "AArch64".into(),
        abi::EM_RISCV => "RISC-V".into(),
        _ => constant(machine.name(), "EM_", machine.0.into()),
    }
}
