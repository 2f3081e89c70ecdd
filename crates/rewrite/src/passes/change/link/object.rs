//! Turns the sections of an object file into pieces, and its relocations into fixups.

use bolt_web_elf::{Class, Elf, Place, Relocation, RelocationMap, Section, StepKind, Symbol, abi};
use bolt_web_isa::Isa;
use bolt_web_profile::demangle;
use rustc_hash::FxHashMap;

use super::{Area, Fixup, Linker, Value, apply};
use crate::passes::change::Problem;

const SHN_ABS: u16 = 0xfff1;
const SHN_COMMON: u16 = 0xfff2;
const CODE_ALIGNMENT: u64 = 16;
/// No loader promises more.
const MOST_ALIGNMENT: u64 = 4096;
/// Code reaches 2 GB, and must reach the file as well.
const MOST_SIZE: u64 = 1 << 30;
/// That of a constructor or destructor which asks for none.
const LAST_PRIORITY: u32 = 65536;

pub struct Object<'a> {
    pub elf: Elf<'a>,
    relocations: RelocationMap,
}

/// The pieces that an object's sections and common symbols have become.
#[derive(Default)]
pub struct Placed {
    pub(super) sections: FxHashMap<u32, usize>,
    commons: FxHashMap<u32, usize>,
}

/// Gives the value of a symbol, unless it is the object's own.
pub type Resolver<'r> = &'r mut dyn FnMut(&mut Linker, &Symbol<'_>) -> Result<Option<Value>, Problem>;

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Problem> {
        const LTO: &str = "it holds a compiler's intermediate code, and no machine code; compile without -flto";
        if bytes.starts_with(b"BC\xc0\xde") {
            return Err(LTO.into());
        }
        if bytes.starts_with(b"!<arch>\n") {
            return Err("it is a static library; join the members that you need into one object, with ld -r".into());
        }
        let elf = Elf::parse(bytes).and_then(|elf| elf.require_sound().map(|()| elf)).map_err(|it| it.to_string())?;
        if !elf.is_object() {
            return Err(format!("it is a {}, not an object file; compile with -c", elf.kind().description()));
        }
        if elf.symbols.named(b"__gnu_lto_slim").is_some() {
            return Err(LTO.into());
        }
        let relocations = RelocationMap::read(&elf);
        match relocations.diagnostics.first() {
            Some(damage) => Err(format!("it is damaged: {damage}")),
            None => Ok(Self { elf, relocations }),
        }
    }

    /// Says why its code cannot run in `host`.
    pub fn refuse_foreign(&self, host: &Elf<'_>) -> Result<(), Problem> {
        const RISCV_FLOAT_ABI: u32 = 6;
        let (own, other) = (&self.elf.header, &host.header);
        if (own.machine, &own.ident[4..6]) != (other.machine, &other.ident[4..6]) {
            return Err("it is for another CPU than the file; compile it with a cross compiler".into());
        }
        if own.machine == abi::EM_RISCV && (own.flags.0 ^ other.flags.0) & RISCV_FLOAT_ABI != 0 {
            return Err("it passes floating-point numbers in another way than the file; compile with its -mabi".into());
        }
        Ok(())
    }

    /// Those that other objects and the edits can name.
    pub fn definitions(&self) -> impl Iterator<Item = Symbol<'a>> {
        self.elf.symbols.iter().filter(|symbol| symbol.is_defined() && !symbol.is_local())
    }

    fn relocations_in(&self, section: u32) -> impl Iterator<Item = &Relocation> {
        let place = |offset| Place { section: Some(section), offset };
        self.relocations.between(place(0), place(u64::MAX)).iter().map(|&id| &self.relocations[id])
    }

    fn name_of(&self, symbol: &Symbol<'_>) -> String {
        let section = symbol.section.and_then(|index| self.elf.section(index)).filter(|_| symbol.name.is_empty());
        demangle(&String::from_utf8_lossy(section.map_or(symbol.name, |section| section.name))).into_owned()
    }

    /// Whether anything but a direct call or jump leads into its code.
    pub fn has_indirect_targets<I: Isa>(&self) -> bool {
        let is_code =
            |index: Option<u32>| index.and_then(|it| self.elf.section(it)).is_some_and(Section::is_executable);
        let sections =
            self.elf.sections.iter().filter(|section| section.is_allocated() && section.name != b".eh_frame");
        let takes_address = sections.flat_map(|section| self.relocations_in(section.index)).any(|entry| {
            !I::CONVENTION.call_relocations.contains(&entry.kind.0)
                && self.elf.symbols.get(entry.symbol).is_some_and(|symbol| is_code(symbol.section))
        });
        let jumps_through_table = |section: &Section<'_>| {
            let (bytes, mut offset) = (self.elf.section_bytes(section), 0);
            let mut flows = std::iter::from_fn(|| {
                let instruction = I::decode(bytes.get(offset..)?, offset as u64)?;
                offset += usize::from(instruction.length);
                Some(instruction.flow)
            });
            flows.any(|flow| flow == bolt_web_isa::Flow::IndirectJump)
        };
        takes_address || self.elf.sections.iter().filter(|section| section.is_executable()).any(jumps_through_table)
    }
}

impl Placed {
    pub fn value_of(&self, symbol: &Symbol<'_>) -> Option<Value> {
        match symbol.raw_section {
            SHN_ABS => Some(Value::Number(symbol.value)),
            SHN_COMMON => Some(Value::Added(*self.commons.get(&symbol.index)?, 0)),
            _ => Some(Value::Added(*self.sections.get(&symbol.section?)?, symbol.value)),
        }
    }
}

impl Linker {
    /// Makes a piece of all that a loader would map.
    pub fn place(&mut self, object: &Object<'_>) -> Result<Placed, Problem> {
        let mut placed = Placed::default();
        if let Some(variable) =
            object.elf.symbols.iter().find(|it| it.kind == abi::STT_TLS && !matches!(it.name, [] | [b'$' | b'.', ..]))
        {
            return Err(format!(
                "{} is thread-local, which added code cannot use; use a plain variable, or pthread_getspecific",
                object.name_of(&variable)
            ));
        }
        for section in object.elf.sections.iter().filter(|section| section.is_allocated()) {
            if section.has_flag(abi::SHF_TLS) {
                return Err(format!(
                    "its {} is thread-local, which added code cannot use",
                    section.name.escape_ascii()
                ));
            }
            let is_old_list = [&b".ctors"[..], b".dtors"].iter().any(|name| section.name.starts_with(name));
            if is_old_list || section.kind == abi::SHT_PREINIT_ARRAY || matches!(section.name, b".init" | b".fini") {
                let name = section.name.escape_ascii();
                return Err(format!("its {name} cannot be run; use __attribute__((constructor)) or .init_array"));
            }
            if !matches!(section.kind, abi::SHT_NOTE | abi::SHT_INIT_ARRAY | abi::SHT_FINI_ARRAY) {
                placed.sections.insert(section.index, self.place_section(object, section, Area::Code)?);
            }
        }
        for symbol in object.elf.symbols.iter() {
            match (symbol.kind, placed.value_of(&symbol)) {
                _ if symbol.raw_section == SHN_COMMON => {
                    let piece = self.add_zeroes(alignment(symbol.value, symbol.size)?, symbol.size);
                    placed.commons.insert(symbol.index, piece);
                }
                (abi::STT_GNU_IFUNC, _) => {
                    let name = object.name_of(&symbol);
                    return Err(format!(
                        "{name} is an IFUNC, which added code cannot define; make it a plain function"
                    ));
                }
                (abi::STT_FUNC, Some(value)) => self.functions.push((symbol.name.to_vec(), value, symbol.size)),
                _ => {}
            }
        }
        Ok(placed)
    }

    /// Code goes in `code_area`.
    pub(super) fn place_section(
        &mut self,
        object: &Object<'_>,
        section: &Section<'_>,
        code_area: Area,
    ) -> Result<usize, Problem> {
        let align = alignment(section.align, section.size)?;
        let area = match (section.is_executable(), section.is_writable()) {
            _ if section.kind == abi::SHT_NOBITS => return Ok(self.add_zeroes(align, section.size)),
            _ if section.name == b".eh_frame" => Area::Frames,
            (true, true) => return Err(format!("its {} is both writable and executable", section.name.escape_ascii())),
            (true, false) => code_area,
            (false, true) => Area::Data,
            (false, false) => Area::Constants,
        };
        let align = if section.is_executable() { align.max(CODE_ALIGNMENT) } else { align };
        Ok(self.add_bytes(area, align, object.elf.section_bytes(section).to_vec()))
    }

    /// Notes the relocations of all the sections in `placed`.
    pub fn resolve<I: Isa>(
        &mut self,
        object: &Object<'_>,
        placed: &Placed,
        resolver: Resolver<'_>,
    ) -> Result<(), Problem> {
        let mut sections = Vec::from_iter(placed.sections.iter().map(|(&section, &piece)| (section, piece)));
        sections.sort_unstable();
        for (section, piece) in sections {
            let is_frames = self.pieces[piece].area == Area::Frames;
            for entry in object.relocations_in(section) {
                let (description, name) = (self.types.describe(entry.kind), self.types.name(entry.kind));
                if description.formula.is_empty() && matches!(description.class, Class::None | Class::Linker) {
                    continue;
                }
                let symbol = object.elf.symbols.get(entry.symbol).ok_or("it is damaged: a symbol is missing")?;
                // Of a support object, only the FDEs of the one section that is being linked matter.
                if is_frames && symbol.section.is_some_and(|own| !placed.sections.contains_key(&own)) {
                    continue;
                }
                let symbol_name = object.name_of(&symbol);
                if !apply::is_known::<I>(self.types, entry.kind) {
                    return Err(format!(
                        "the {name} of {symbol_name} is a relocation that cannot be applied; \
                         compile with -fPIC and the default code model"
                    ));
                }
                if entry.offset.saturating_add(description.width.into()) > self.pieces[piece].bytes.len() as u64 {
                    return Err(format!("it is damaged: the {name} of {symbol_name} lies outside its section"));
                }
                let value = self.value_of(placed, &symbol, resolver)?;
                let Relocation { offset, kind, addend, .. } = *entry;
                self.add_fixup::<I>(Fixup { piece, offset, kind, value, addend, symbol: symbol_name })?;
            }
        }
        Ok(())
    }

    fn value_of(&mut self, placed: &Placed, symbol: &Symbol<'_>, resolver: Resolver<'_>) -> Result<Value, Problem> {
        let value = match placed.value_of(symbol) {
            _ if symbol.index == 0 => Some(Value::Number(0)),
            Some(own) if symbol.is_local() => Some(own),
            own => resolver(self, symbol)?.or(own),
        };
        value.ok_or_else(|| format!("{} lies in a section that is not loaded", symbol.name.escape_ascii()))
    }

    /// The functions in an object's init or fini arrays, each with its priority.
    pub fn steps(
        &mut self,
        (object, placed): (&Object<'_>, &Placed),
        step: StepKind,
        resolver: Resolver<'_>,
    ) -> Result<Vec<(u32, Value)>, Problem> {
        let kind = if step == StepKind::InitArray { abi::SHT_INIT_ARRAY } else { abi::SHT_FINI_ARRAY };
        let mut steps = Vec::new();
        for section in object.elf.sections.iter().filter(|section| section.kind == kind) {
            let suffix = section.name.rsplit(|&byte| byte == b'.').next().and_then(|it| str::from_utf8(it).ok());
            let priority = suffix.and_then(|digits| digits.parse().ok()).unwrap_or(LAST_PRIORITY);
            for entry in object.relocations_in(section.index) {
                let symbol = object.elf.symbols.get(entry.symbol).ok_or("it is damaged: a symbol is missing")?;
                steps.push(match self.value_of(placed, &symbol, resolver)? {
                    Value::Added(piece, at) => (priority, Value::Added(piece, at.wrapping_add_signed(entry.addend))),
                    value => (priority, value),
                });
            }
        }
        Ok(steps)
    }
}

fn alignment(align: u64, size: u64) -> Result<u64, Problem> {
    match align.max(1) {
        _ if size > MOST_SIZE => {
            Err("it has a section or variable of more than 1 GB; allocate that at run time".into())
        }
        align if align.is_power_of_two() && align <= MOST_ALIGNMENT => Ok(align),
        _ => Err(format!("it asks for an alignment of {align} bytes, and the most is {MOST_ALIGNMENT}")),
    }
}
