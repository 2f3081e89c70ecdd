//! A small linker, for the user's object files and for the pass's own thunks.
//!
//! Each section becomes a *piece*, and each relocation a *fixup* whose symbol is already resolved to a [`Value`]. So all
//! that an object needs, such as a slot for an import and a stub that jumps through it, is known before anything has
//! an address, and [`Linker::link`] is a pure function of where the code starts.
//!
//! ```text
//!     code       | thunks | added code and stubs |
//!     writable   | slots, unless RELRO has room | data | zeroes |
//!     read-only  | constants |
//! ```

mod apply;
mod object;
mod support;

use std::sync::Arc;

use bolt_web_elf::abi::RelocationType;
use bolt_web_elf::extend::Need;
use bolt_web_elf::{Class, Elf, Field, FileKind, Types};
use bolt_web_isa::Isa;
use rustc_hash::FxHashMap;

pub(super) use self::apply::{LinkedCode, Stored};
pub(super) use self::object::{Object, Placed};
pub(super) use self::support::Constants;
use super::Problem;

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Value {
    /// In the file, wherever that is loaded.
    Address(u64),
    Number(u64),
    /// A piece, and an offset in it.
    Added(usize, u64),
    /// An index into [`Linker::imports`].
    Import(usize),
    /// An index into [`Linker::later`].
    Later(usize),
}

/// In the order of their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Area {
    /// Code that preserves whatever the function that it stands in front of did. A later patch knows it by its section.
    Thunks,
    Code,
    Slots,
    Data,
    Zeroes,
    Constants,
    /// Unwind tables, which are only read back: the output has one `.eh_frame` for all its code.
    Frames,
}

struct Piece {
    area: Area,
    align: u64,
    size: u64,
    bytes: Vec<u8>,
    /// The change that it is there for.
    change: usize,
}

#[derive(Clone)]
struct Fixup {
    piece: usize,
    offset: u64,
    kind: RelocationType,
    value: Value,
    addend: i64,
    /// For a message.
    symbol: String,
}

#[derive(Clone)]
pub(super) struct Import {
    pub name: Vec<u8>,
    pub is_weak: bool,
    /// Its index, if the file has that symbol already.
    pub known: Option<u32>,
    pub need: Option<Need>,
}

pub(super) struct Linker {
    types: Types,
    kind: FileKind,
    support: Arc<Object<'static>>,
    pieces: Vec<Piece>,
    fixups: Vec<Fixup>,
    /// The sections of the support code that are linked so far.
    shared: FxHashMap<u32, usize>,
    slots: FxHashMap<(Value, i64, RelocationType), Value>,
    stubs: FxHashMap<Value, Value>,
    /// What is added from now on is for this change.
    pub change: usize,
    pub imports: Vec<Import>,
    /// Values that code refers to before they are known. None is an import or another of these.
    pub later: Vec<Value>,
    /// The name, start and size of each function.
    pub functions: Vec<(Vec<u8>, Value, u64)>,
}

/// What `_GLOBAL_OFFSET_TABLE_` stands for: the first piece, which is empty and comes before all slots.
pub(super) const SLOTS: Value = Value::Added(0, 0);

impl Linker {
    pub fn new(elf: &Elf<'_>) -> Self {
        let (fixups, shared, slots, stubs, imports, later, functions) = Default::default();
        let (types, kind) = (Types::new(elf.header.machine, elf.format), elf.kind());
        let support = Arc::new(support::object(elf.header.machine));
        let pieces = vec![Piece { area: Area::Slots, align: 8, size: 0, bytes: Vec::new(), change: 0 }];
        Self { types, kind, support, pieces, fixups, shared, slots, stubs, change: 0, imports, later, functions }
    }

    pub fn add_bytes(&mut self, area: Area, align: u64, bytes: Vec<u8>) -> usize {
        self.pieces.push(Piece { area, align, size: bytes.len() as u64, bytes, change: self.change });
        self.pieces.len() - 1
    }

    pub fn add_zeroes(&mut self, align: u64, size: u64) -> usize {
        self.pieces.push(Piece { area: Area::Zeroes, align, size, bytes: Vec::new(), change: self.change });
        self.pieces.len() - 1
    }

    pub fn import(&mut self, import: Import) -> Value {
        let position = self.imports.iter().position(|other| other.name == import.name).unwrap_or(self.imports.len());
        match self.imports.get_mut(position) {
            Some(same) => same.is_weak &= import.is_weak,
            None => self.imports.push(import),
        }
        Value::Import(position)
    }

    pub fn is_code(&self, value: Value) -> bool {
        matches!(value, Value::Added(piece, _) if matches!(self.pieces[piece].area, Area::Thunks | Area::Code))
    }

    /// The most that the pieces of these areas take.
    pub fn size_of(&self, areas: &[Area]) -> u64 {
        let pieces = self.pieces.iter().filter(|piece| areas.contains(&piece.area));
        pieces.map(|piece| piece.size.next_multiple_of(piece.align) + piece.align).sum()
    }

    pub fn slots_size(&self) -> usize {
        8 * self.slots.len()
    }

    /// Something that a direct call can go to in place of `value`.
    pub fn callable<I: Isa>(&mut self, value: Value) -> Result<Value, Problem> {
        let name = match value {
            Value::Import(import) => self.imports[import].name.clone(),
            Value::Number(_) => b"absent".to_vec(),
            _ => return Ok(value),
        };
        // Any other type could give a fixed-address program's own PLT stub, whose slot may lead back here.
        let slot = self.slot(value, 0, Class::JumpSlot);
        self.stub_through::<I>(slot, &name)
    }

    /// Code that jumps to the address which `slot` holds.
    pub fn stub_through<I: Isa>(&mut self, slot: Value, name: &[u8]) -> Result<Value, Problem> {
        if !self.stubs.contains_key(&slot) {
            let stub = self.template::<I>("jump_through", Area::Code, &[name, b".stub"], &[("target", slot)])?;
            self.stubs.insert(slot, stub);
        }
        Ok(self.stubs[&slot])
    }

    fn slot(&mut self, value: Value, addend: i64, class: Class) -> Value {
        let kind = self.types.of_class(class).expect("each of the three CPUs has this type");
        if let Some(&slot) = self.slots.get(&(value, addend, kind)) {
            return slot;
        }
        let piece = self.add_bytes(Area::Slots, 8, vec![0; 8]);
        self.fixups.push(Fixup { piece, offset: 0, kind, value, addend, symbol: String::new() });
        *self.slots.entry((value, addend, kind)).or_insert(Value::Added(piece, 0))
    }

    /// Whether only the loader knows what a pointer to `value` holds.
    fn needs_loader(&self, value: Value) -> bool {
        match value {
            Value::Number(_) => false,
            Value::Import(_) => true,
            _ => self.kind.is_position_independent(),
        }
    }

    /// Notes a relocation, with the slot or stub that it needs, or says why it cannot be applied.
    fn add_fixup<I: Isa>(&mut self, mut fixup: Fixup) -> Result<(), Problem> {
        let description = self.types.describe(fixup.kind);
        let (formula, area) = (description.formula, self.pieces[fixup.piece].area);
        let is_pointer = description.class == Class::Absolute;
        if apply::uses_slot(formula) {
            let addend = if formula.contains("slot(S + A)") { std::mem::take(&mut fixup.addend) } else { 0 };
            fixup.value = self.slot(fixup.value, addend, Class::Absolute);
        } else if I::CONVENTION.call_relocations.contains(&fixup.kind.0) {
            fixup.value = self.callable::<I>(fixup.value)?;
        } else if is_pointer && area != Area::Code {
            if area == Area::Constants && self.needs_loader(fixup.value) {
                self.pieces[fixup.piece].area = Area::Data;
            }
        } else if let Value::Import(_) = fixup.value {
            return self.reach_import_directly::<I>(fixup);
        } else if self.kind.is_position_independent() && area != Area::Frames {
            // The other formulas give low bits, sizes, or one half of the distance between two labels.
            let is_absolute = formula == "S + A" && description.field != Field::Other;
            let is_relative = formula.contains('P');
            if if self.needs_loader(fixup.value) { is_absolute } else { is_relative } {
                return Err(needs_pic(&fixup, self.types));
            }
        }
        self.fixups.push(fixup);
        Ok(())
    }

    /// On x86-64, code for an executable takes every variable to be in that, as a linker would copy it there. Where a
    /// whole word is loaded, as for `stderr`, the instruction becomes a jump to one that loads it through a slot.
    fn reach_import_directly<I: Isa>(&mut self, mut fixup: Fixup) -> Result<(), Problem> {
        let is_relative = self.types.name(fixup.kind) == "R_X86_64_PC32" && fixup.addend == -4;
        let (piece, start) = (fixup.piece, fixup.offset.saturating_sub(3));
        let code = &mut self.pieces[piece].bytes[start as usize..];
        match code[..(fixup.offset - start) as usize] {
            [.., 0xe8 | 0xe9] if is_relative => fixup.value = self.callable::<I>(fixup.value)?,
            [0x48 | 0x4c, 0x8d, modrm] if is_relative && modrm & 0xc7 == 5 => {
                code[1] = 0x8b;
                fixup.value = self.slot(fixup.value, 0, Class::Absolute);
            }
            [rex @ (0x48 | 0x4c), 0x8b, modrm] if is_relative && modrm & 0xc7 == 5 => {
                code[..3].copy_from_slice(&[0x66, 0x90, 0xe9]);
                let slot = self.slot(fixup.value, 0, Class::Absolute);
                let bindings = [("target", slot), ("following", Value::Added(piece, start + 7))];
                fixup.value = self.template::<I>("load_through", Area::Code, &[], &bindings)?;
                let Value::Added(loader, _) = fixup.value else { unreachable!("a template is a piece") };
                let (code, register) = (&mut self.pieces[loader].bytes, modrm >> 3);
                code[..3].copy_from_slice(&[rex, 0x8b, modrm]);
                code[7..11].copy_from_slice(&[rex | rex >> 2 & 1, 0x8b, 0x44 | register << 3, 0x20 | register]);
            }
            _ => return Err(needs_pic(&fixup, self.types)),
        }
        self.fixups.push(fixup);
        Ok(())
    }
}

fn needs_pic(fixup: &Fixup, types: Types) -> Problem {
    let (kind, symbol) = (types.name(fixup.kind), &fixup.symbol);
    format!("the {kind} of {symbol} needs an address that is known only once the file is loaded; compile with -fPIC")
}
