//! Moved instructions and probes.

use super::branch::{self, EQUAL, NOT_CARRY, NOT_EQUAL};
use super::counting::{self, call_runtime, close_and_rarely, compare_byte_with_zero};
use super::decode::ENDBR64;
use super::encoding::{self, Operand, at, compare_with, encode, fixup, transfer_operand, wide};
use super::frame::{Frame, move_stack};
use super::{ABI, FLAGS, R10, RAX, RDI, RSP, X86_64, expect};
use crate::{
    Branch, BranchForm, BranchKind, Code, Condition, Counter, Decode, Emit, EntryFormat, Environment, Free, Label,
    LookupRange, Memory, Original, Register, Registers, RuntimeSymbol, TableLoad, TableRead, Target,
};

pub(super) const ADD_TO_REGISTER: u8 = 0x03;
const SUBTRACT_FROM_REGISTER: u8 = 0x2b;
pub(super) const COMPARE: u8 = 0x3b;
const LOAD_SIGNED_32: u8 = 0x63;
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
    /// Flags are saved in rax.
    const SLAB_CARRIERS: Registers = ABI.usable.without(RAX);
    const SLEEPS: bool = true;

    fn branch_forms(kind: BranchKind) -> &'static [BranchForm] {
        branch::forms(kind)
    }

    fn write_branch(out: &mut [u8], branch: &Branch, _: usize, from: u64, to: u64, _: Environment) {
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

    fn call_past_stub(code: &mut Code, call: Original, stub: Original) -> bool {
        expect::past_stub(code, call, stub).is_some()
    }

    fn transfer_expecting(code: &mut Code, original: Original, expected: &[(u64, Target)], free: Free) -> bool {
        expect::transfer(code, original, expected, free)
    }

    fn jump_unless_equal(code: &mut Code, register: Register, value: u32, label: Label, free: Free) -> bool {
        expect::jump_unless_equal(code, register, value, label, free)
    }

    fn test_slot(code: &mut Code, slot: u64, function: u64, elsewhere: Label, free: Free) -> bool {
        let dead = (free.dead & ABI.usable).iter().find(|&register| Some(register) != free.slab_held);
        if !free.dead.has_all(FLAGS) || dead.is_none() && free.keep.has(R10) {
            return false;
        }
        // The callee may overwrite the word below the stack pointer, and hardly any waits for r10.
        let keep_r10 = |code: &mut Code, opcode| {
            if dead.is_none() {
                wide(code, opcode, R10.0, Operand::Memory(at(RSP, -8)));
            }
        };
        let scratch = dead.unwrap_or(R10);
        keep_r10(code, STORE);
        wide(code, LEA, scratch.0, Operand::Relative(Target::Old(function)));
        wide(code, COMPARE, scratch.0, Operand::Relative(Target::Old(slot)));
        keep_r10(code, LOAD);
        code.jump_if(NOT_EQUAL, elsewhere);
        true
    }

    fn spill(code: &mut Code, keep: Registers) -> Register {
        Frame::<1>::open(code, Free { keep, ..Free::default() }, Registers::NONE).registers[0]
    }

    fn unspill(code: &mut Code, keep: Registers) {
        let frame = Frame::<1>::plan(Free { keep, ..Free::default() }, Registers::NONE);
        code.grew_stack(frame.depth());
        frame.close(code);
    }

    fn repeatable(bytes: &[u8]) -> Option<(u8, Registers)> {
        const XOR: u8 = 0x31;
        const COMPARISONS: [u8; 6] = [0x38, 0x39, 0x3a, COMPARE, 0x84, 0x85];
        let pushed = match (bytes, bytes.split_first().filter(|it| it.0 & 0xf0 == 0x40).map_or(bytes, |it| it.1)) {
            (_, [0x50..=0x57]) => 8,
            // sub $size, %rsp
            (&[0x48, 0x83, 0xec, size @ 0..0x80], _) => size,
            (_, [LEA, ..] | [STORE | LOAD | XOR | LOAD_SIGNED_32, 0xc0..=0xff] | [0x83, 0xf8..=0xff, _]) => 0,
            (_, [opcode, 0xc0..=0xff]) if COMPARISONS.contains(opcode) => 0,
            _ => return None,
        };
        let writes = Self::decode(bytes, 0)?.writes;
        let changed = if pushed == 0 { writes } else { writes.without(RSP) };
        (!changed.has(RSP) && !changed.has(RDI)).then_some((pushed, changed))
    }

    fn drop_pushed(code: &mut Code, depth: u8) {
        code.grew_stack(depth.into());
        move_stack(code, -i16::from(depth));
    }

    fn count(code: &mut Code, counter: Counter, free: Free) {
        counting::count(code, counter, free);
    }

    fn check_attached(code: &mut Code, free: Free) {
        counting::check_attached(code, free);
    }

    fn record_and_transfer(code: &mut Code, original: Original, site: u32, free: Free) {
        let (mut operand, _) = transfer_operand(original.bytes, original.end());
        let scratch = (free.dead & ABI.usable & !free.keep).first();
        let mut free = free;
        let mut loaded = false;
        if let (Operand::Memory(_) | Operand::Relative(_), Some(scratch)) = (operand, scratch) {
            use_target(code, original, 0x48, LOAD, scratch.0);
            (operand, loaded) = (Operand::Register(scratch), true);
            free.dead = free.dead.without(scratch);
        }
        let record = |code: &mut Code| {
            call_runtime(code, RuntimeSymbol::Indirect, |code| {
                if loaded {
                    encode(code, 0, GROUP_FF, 6, operand, &[])
                } else {
                    use_target(code, original, 0, GROUP_FF, 6)
                }
                code.grew_stack(8);
                code.fixup(&[0x68, 0, 0, 0, 0], fixup::ABSOLUTE | 1, Target::SiteNumber(site));
                code.grew_stack(8);
            });
        };
        if free.dead.has_all(FLAGS) {
            let key = Operand::Relative(Target::SiteKey(site));
            if let Operand::Register(register) = operand {
                wide(code, COMPARE, register.0, key);
            } else {
                let frame = Frame::<1>::open(code, Free { dead: FLAGS, ..free }, FLAGS);
                use_target(code, original, 0x48, LOAD, frame.registers[0].0);
                wide(code, COMPARE, frame.registers[0].0, key);
                frame.close(code);
            }
            let (other, recorded) = (code.label(), code.label());
            code.jump_if(NOT_EQUAL, other);
            Self::count(code, Counter::Site(site), free);
            code.bind(recorded);
            code.aside(|code| {
                code.bind(other);
                record(code);
                code.jump(recorded);
            });
        } else {
            record(code);
        }
        if loaded {
            let field = original.bytes[encoding::modrm_position(original.bytes)] >> 3 & 7;
            keep_notrack(code, original);
            encode(code, 0, GROUP_FF, field, operand, &[]);
        } else {
            Self::relocate(code, original);
        }
    }

    fn trace(code: &mut Code, function: u32, kind: u8, free: Free) {
        let frame = Frame::<0>::open(code, free, FLAGS);
        compare_byte_with_zero(code, Target::Patched(function));
        close_and_rarely(code, &frame, NOT_EQUAL, |code| {
            call_runtime(code, RuntimeSymbol::Event, |code| {
                code.bytes(&[0x68]);
                code.bytes(&(function << 2 | u32::from(kind)).to_le_bytes());
                code.grew_stack(8);
            });
        });
    }

    fn look_up(code: &mut Code, original: Original, ranges: &[LookupRange], hits: Option<Counter>, free: Free) {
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
            if let Some(counter) = hits {
                counting::count_with(code, counter, base);
            }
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

fn keep_notrack(code: &mut Code, original: Original) {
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
