//! Moved instructions, and jumps through tables.

use super::branch::{self, EQUAL, NOT_CARRY};
use super::decode::ENDBR64;
use super::encoding::{self, Operand, at, compare_with, encode, fixup, transfer_operand, wide};
use super::frame::Frame;
use super::{FLAGS, RAX, RSP, X86_64};
use crate::{
    Branch, BranchForm, BranchKind, Code, Condition, Dispatch, Emit, EntryFormat, Environment, Free, LookupRange,
    Memory, Original, Register, Registers, TableLoad, TableRead, Target,
};

pub(super) const ADD_TO_REGISTER: u8 = 0x03;
pub(super) const SUBTRACT_FROM_REGISTER: u8 = 0x2b;
pub(super) const COMPARE: u8 = 0x3b;
pub(super) const LOAD_SIGNED_32: u8 = 0x63;
pub(super) const STORE: u8 = 0x89;
pub(super) const LOAD: u8 = 0x8b;
pub(super) const LEA: u8 = 0x8d;
/// Its ModRM field selects `inc` (0), `call` (2), `jmp` (4) or `push` (6).
pub(super) const GROUP_FF: u8 = 0xff;
pub(super) const CALL_FIELD: u8 = 2;
pub(super) const JUMP_FIELD: u8 = 4;

/// Does nothing to an increment, and exempts an indirect branch from IBT.
pub(super) const DS: u8 = 0x3e;

impl Emit for X86_64 {
    const TRAP: &'static [u8] = &[0xcc];

    fn branch_forms(kind: BranchKind) -> &'static [BranchForm] {
        branch::forms(kind)
    }

    fn write_branch(out: &mut [u8], branch: &Branch, from: u64, to: u64, _: Environment) {
        branch::write(out, branch.kind, from, to);
    }

    fn apply_fixup(out: &mut [u8], kind: u8, from: u64, to: u64) -> Option<()> {
        fixup::apply(out, kind, from, to)
    }

    fn write_nops(out: &mut [u8]) {
        const NOPS: [&[u8]; 8] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        out.chunks_mut(NOPS.len()).for_each(|chunk| chunk.copy_from_slice(NOPS[chunk.len() - 1]));
    }

    fn condition(branch: Original) -> Condition {
        branch::condition(branch.bytes)
    }

    fn invert(condition: Condition) -> Option<Condition> {
        branch::invert(condition)
    }

    fn branch_mark(_: Original) -> &'static [u8] {
        ENDBR64
    }

    fn relocate(code: &mut Code, original: Original) {
        let bytes = original.bytes;
        if bytes[encoding::prefix_length(bytes)] == 0xe8 {
            return push_address(code, original.end());
        }
        let field = encoding::modrm_position(bytes) + 1;
        if !encoding::is_rip_relative(bytes[field - 1]) {
            return code.bytes(bytes);
        }
        // The old displacement stays in the field, where the fixup adds to it.
        code.fixup(bytes, fixup::relative(field, bytes.len() - field - 4), Target::Old(original.end()));
    }

    fn call(code: &mut Code, original: Original, target: Target, _: Free) {
        code.branch(BranchKind::Call(None), target, None);
        if let [0xe8, _, _, _, _, rest @ ..] = original.bytes {
            code.bytes(rest);
        }
    }
}

impl Dispatch for X86_64 {
    fn spill(code: &mut Code, keep: Registers) -> Register {
        Frame::<1>::open(code, Free { keep, ..Free::default() }, Registers::NONE).registers[0]
    }

    fn unspill(code: &mut Code, keep: Registers) {
        let frame = Frame::<1>::plan(Free { keep, ..Free::default() }, Registers::NONE);
        code.grew_stack(frame.depth());
        frame.close(code);
    }

    fn look_up(
        code: &mut Code,
        original: Original,
        ranges: &[LookupRange],
        free: Free,
        on_hit: impl Fn(&mut Code, &[Register]),
    ) {
        let frame = Frame::<2>::open(code, lookup_free(free), FLAGS);
        let [value, base] = frame.registers;
        let miss = code.label();
        use_target(code, original, 0x48, LOAD, value.0);
        for range in ranges {
            let outside = code.label();
            wide(code, LEA, base.0, Operand::Relative(Target::Old(range.start)));
            wide(code, SUBTRACT_FROM_REGISTER, value.0, Operand::Register(base));
            encode(code, 0x48, 0x81, 7, Operand::Register(value), &range.length.to_le_bytes());
            code.jump_if(NOT_CARRY, outside);
            wide(code, LEA, base.0, Operand::Relative(range.table));
            wide(code, LOAD_SIGNED_32, value.0, Operand::Memory(indexed(Some(base), value, 2)));
            wide(code, 0x85, value.0, Operand::Register(value));
            code.jump_if(EQUAL, miss);
            wide(code, ADD_TO_REGISTER, value.0, Operand::Register(base));
            on_hit(code, &[base]);
            encode(code, 0, GROUP_FF, JUMP_FIELD, Operand::Register(value), &[]);
            code.bind(outside);
            wide(code, ADD_TO_REGISTER, value.0, Operand::Register(base));
        }
        code.bind(miss);
        frame.close(code);
    }

    fn arrive(code: &mut Code, free: Free) {
        let frame = Frame::<2>::plan(lookup_free(free), FLAGS);
        code.grew_stack(frame.depth());
        if code.environment.guarded {
            code.bytes(ENDBR64);
        }
        frame.close(code);
    }

    fn read_table(code: &mut Code, load: &TableLoad) -> Option<TableRead> {
        // How many steps of the variable make one entry.
        let stride = load.index.width >> load.index.shift;
        if load.index.first_address.is_some() || stride == 0 || load.miss.is_some() && !load.free.dead.has_all(FLAGS) {
            return None;
        }
        let entry = |base, clone_width: u8| {
            let scale = Some(clone_width / stride).filter(|&scale| scale != 0)?;
            Some(indexed(base, load.index.variable, scale.trailing_zeros() as u8))
        };
        let guard = |code: &mut Code| {
            let Some(miss) = load.miss else { return };
            compare_with(code, load.index.variable, (load.entries * u32::from(stride)).cast_signed());
            code.jump_if(NOT_CARRY, miss);
        };
        let spare = load.spare;
        if code.environment.fixed_address {
            let register = if load.is_jump { None } else { Some(spare.first()?) };
            let entry = entry(None, 8)?;
            guard(code);
            if let Some(register) = register {
                wide(code, LOAD, register.0, Operand::Displaced(entry, load.clone));
            }
            return Some(TableRead { register, format: EntryFormat::Absolute });
        }
        let anchored = load.index.anchor.and_then(|(anchor, address)| {
            let displacement = i32::try_from(address).ok()?.checked_neg()?.into();
            Some((spare.without(anchor).first()?, anchor, address, Memory { displacement, ..entry(Some(anchor), 4)? }))
        });
        let (register, base, origin) = if let Some((register, anchor, address, entry)) = anchored {
            guard(code);
            wide(code, LOAD_SIGNED_32, register.0, Operand::Displaced(entry, load.clone));
            (register, anchor, Target::Old(address))
        } else {
            let base = spare.without(load.index.variable).first()?;
            let (register, entry) = (spare.without(base).first()?, entry(Some(base), 4)?);
            guard(code);
            wide(code, LEA, base.0, Operand::Relative(load.clone));
            wide(code, LOAD_SIGNED_32, register.0, Operand::Memory(entry));
            (register, base, load.clone)
        };
        if load.free.dead.has_all(FLAGS) {
            wide(code, ADD_TO_REGISTER, register.0, Operand::Register(base));
        } else {
            wide(code, LEA, register.0, Operand::Memory(indexed(Some(base), register, 0)));
        }
        Some(TableRead { register: Some(register), format: EntryFormat::Relative(origin) })
    }

    fn jump_to_entry(code: &mut Code, original: Original, load: &TableLoad, read: TableRead) {
        let shift = (8 / (load.index.width >> load.index.shift)).trailing_zeros() as u8;
        let entry = Operand::Displaced(indexed(None, load.index.variable, shift), load.clone);
        keep_notrack(code, original);
        encode(code, 0, GROUP_FF, JUMP_FIELD, read.register.map_or(entry, Operand::Register), &[]);
    }
}

fn indexed(base: Option<Register>, index: Register, shift: u8) -> Memory {
    Memory { base, index: Some(index), shift, ..Memory::default() }
}

/// A miss leads to unknown code, so no register counts as dead. The jump may need rax, so flags may not go there.
fn lookup_free(free: Free) -> Free {
    Free { dead: free.dead & FLAGS, keep: free.keep.with(RAX), ..Free::default() }
}

/// Writes an instruction whose operand is that of an indirect call or jump, allowing for what the probe has pushed.
pub(super) fn use_target(code: &mut Code, original: Original, rex: u8, opcode: u8, field: u8) {
    let (mut operand, prefixes) = transfer_operand(original.bytes, original.end());
    if let Operand::Memory(memory @ Memory { base: Some(RSP), .. }) = &mut operand {
        memory.displacement += i64::from(code.current_stack().depth);
    }
    prefixes.for_each(|prefix| code.bytes(&[prefix]));
    encode(code, rex, opcode, field, operand, &[]);
}

pub(super) fn keep_notrack(code: &mut Code, original: Original) {
    if original.bytes[..encoding::prefix_length(original.bytes)].contains(&DS) {
        code.bytes(&[DS]);
    }
}

/// Has the effect of a call to the next instruction, which lay at `address`.
fn push_address(code: &mut Code, address: u64) {
    for _ in 0..2 {
        code.bytes(&[0x50]);
        code.grew_stack(8);
    }
    wide(code, LEA, RAX.0, Operand::Relative(Target::Old(address)));
    wide(code, STORE, RAX.0, Operand::Memory(at(RSP, 8)));
    code.bytes(&[0x58]);
}
