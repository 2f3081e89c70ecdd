//! Has gimli run the program of an FDE. A row keeps its registers' rules as digests, so that two compare quickly.

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, EhFrame, EhFrameOffset, EndianSlice, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow,
};

use super::records::Record;
use super::steps::{Steps, stir};

/// More remembered states than in any program that the rewriter accepts.
const MOST_STATES: usize = 260;
/// The rewriter accepts no longer program in a CIE.
const LONGEST_INSTRUCTION: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Row {
    /// A register and an offset, or no register and the digest of an expression.
    cfa: (Option<u64>, i64),
    return_address: Rule,
    /// The digests of all other rules: the plain ones, and those with an expression.
    digests: [u64; 2],
    arguments_size: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Rule {
    kind: Kind,
    operand: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Same,
    Undefined,
    AtOffset,
    Offset,
    Register,
    Constant,
    AtExpression,
    Expression,
}

impl Rule {
    fn has_expression(self) -> bool {
        matches!(self.kind, Kind::AtExpression | Kind::Expression)
    }

    fn digest(self, register: u64) -> u64 {
        stir(register << 8 | self.kind as u64, self.operand)
    }
}

impl Row {
    pub fn stops_unwinding(&self) -> bool {
        self.return_address.kind == Kind::Undefined
    }

    /// Whether this is `old`, once added code has lowered the stack pointer by `depth`. In such code, expressions are
    /// not compared, and a return address that was in its register may be saved.
    #[inline]
    pub fn restates(&self, old: &Self, depth: i16, stack_pointer: u64) -> bool {
        if depth == 0 {
            return self == old;
        }
        let mut expected = Self { digests: [old.digests[0], self.digests[1]], ..*old };
        match old.cfa {
            (Some(register), offset) if register == stack_pointer => expected.cfa.1 = offset.wrapping_add(depth.into()),
            (None, _) => expected.cfa.1 = self.cfa.1,
            _ => {}
        }
        let may_be_saved = old.return_address.kind == Kind::Same || old.return_address.has_expression();
        if may_be_saved && self.return_address.has_expression() {
            expected.return_address = self.return_address;
        }
        *self == expected
    }
}

struct Storage;

impl UnwindContextStorage<usize> for Storage {
    // An array would be copied whole with each row.
    type Rules = Vec<(Register, RegisterRule<usize>)>;
    type Stack = Box<[UnwindTableRow<usize, Self>; MOST_STATES]>;
}

/// Keeps its allocations from one program to the next.
#[derive(Default)]
pub struct Interpreter {
    context: UnwindContext<usize, Storage>,
    section: Vec<u8>,
}

impl Interpreter {
    pub fn run(&mut self, record: &Record<'_>, rows: &mut Steps<Row>) -> Option<()> {
        let (initial, own) = (record.common.program, record.program);
        self.run_programs(record, [initial, own], rows).or_else(|| {
            rows.clear();
            self.run_programs(record, [&without_restores(record)?, own], rows)
        })
    }

    fn run_programs(&mut self, record: &Record<'_>, programs: [&[u8]; 2], rows: &mut Steps<Row>) -> Option<()> {
        let offset = write_plainly(record, programs, &mut self.section)?;
        let (frames, bases) = (open(&self.section), BaseAddresses::default());
        let fde = frames.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?;
        let digest = |it: UnwindExpression<usize>| {
            self.section[it.offset..][..it.length].iter().fold(0, |digest, &byte| stir(digest, byte.into()))
        };
        // gimli remembers the size of the arguments with the rest of a row. libgcc does not, so it is read apart.
        let has_sizes = programs[1].contains(&gimli::DW_CFA_GNU_args_size.0);
        let (mut instructions, mut size) = (fde.instructions(&frames, &bases).take_while(|_| has_sizes), None);
        let mut table = fde.rows(&frames, &bases, &mut self.context).ok()?;
        while let Some(found) = table.next_row().ok()? {
            for instruction in &mut instructions {
                match instruction.ok()? {
                    CallFrameInstruction::ArgsSize { size: new } => size = Some(new),
                    CallFrameInstruction::AdvanceLoc { .. } => break,
                    _ => {}
                }
            }
            if found.start_address() == found.end_address() {
                continue;
            }
            let cfa = match *found.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => (Some(register.0.into()), offset),
                CfaRule::Expression(expression) => (None, digest(expression).cast_signed()),
            };
            let mut row = Row { cfa, arguments_size: size.unwrap_or(found.saved_args_size()), ..Row::default() };
            for (register, rule) in found.registers() {
                let (kind, operand) = match *rule {
                    RegisterRule::Undefined => (Kind::Undefined, 0),
                    RegisterRule::Offset(offset) => (Kind::AtOffset, offset.cast_unsigned()),
                    RegisterRule::ValOffset(offset) => (Kind::Offset, offset.cast_unsigned()),
                    RegisterRule::Register(other) => (Kind::Register, other.0.into()),
                    RegisterRule::Expression(expression) => (Kind::AtExpression, digest(expression)),
                    RegisterRule::ValExpression(expression) => (Kind::Expression, digest(expression)),
                    RegisterRule::Constant(value @ 1..) => (Kind::Constant, value),
                    _ => continue,
                };
                let (register, rule) = (register.0.into(), Rule { kind, operand });
                if register == record.common.handling.return_register {
                    row.return_address = rule;
                } else {
                    row.digests[usize::from(rule.has_expression())] ^= rule.digest(register);
                }
            }
            rows.push(found.start_address(), row);
        }
        Some(())
    }
}

/// The CIE's program, with `DW_CFA_same_value` for each `DW_CFA_restore`. There the two mean the same, but gimli refuses
/// the second, which the assembler moves into the CIE if it is among a function's first directives.
fn without_restores(record: &Record<'_>) -> Option<Vec<u8>> {
    let (mut program, mut instruction, mut section) = (Vec::new(), Vec::new(), Vec::new());
    for &byte in record.common.program {
        match byte {
            0x06 if instruction.is_empty() => instruction.push(gimli::DW_CFA_same_value.0),
            0xc0.. if instruction.is_empty() => instruction.extend([gimli::DW_CFA_same_value.0, byte & 0x3f]),
            _ => instruction.push(byte),
        }
        write_plainly(record, [&instruction, &[]], &mut section)?;
        let (frames, bases) = (open(&section), BaseAddresses::default());
        if frames.cie_from_offset(&bases, EhFrameOffset(0)).ok()?.instructions(&frames, &bases).next().is_ok() {
            program.append(&mut instruction);
        } else if instruction.len() > LONGEST_INSTRUCTION {
            return None;
        }
    }
    instruction.is_empty().then_some(program)
}

fn open(section: &[u8]) -> EhFrame<EndianSlice<'_, LittleEndian>> {
    let mut frames = EhFrame::new(section, LittleEndian);
    frames.set_address_size(8);
    frames.set_vendor(gimli::Vendor::AArch64);
    frames
}

/// Makes `section` hold the record with no augmentation, as gimli refuses AArch64's letters `B` and `G`.
fn write_plainly(record: &Record<'_>, [initial, own]: [&[u8]; 2], section: &mut Vec<u8>) -> Option<EhFrameOffset> {
    section.clear();
    // The CIE's length, which is filled in below, its id, its version and its empty augmentation string.
    section.extend([0, 0, 0, 0, 0, 0, 0, 0, 1, 0]);
    gimli::leb128::write::unsigned(section, record.common.code_unit).ok()?;
    gimli::leb128::write::signed(section, record.common.data_unit).ok()?;
    section.push(0);
    section.extend(initial);
    let fde = section.len() as u32;
    section[..4].copy_from_slice(&(fde - 4).to_le_bytes());
    section.extend([own.len() as u32 + 20, fde + 4].map(u32::to_le_bytes).as_flattened());
    section.extend([record.range.start, record.range.end - record.range.start].map(u64::to_le_bytes).as_flattened());
    section.extend(own);
    Some(EhFrameOffset(fde as usize))
}
