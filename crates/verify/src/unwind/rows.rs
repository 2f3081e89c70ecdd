//! Runs the program of an FDE. A row keeps its registers' rules as digests, so that two are compared at a glance.

use super::records::Record;
use super::steps::{Steps, stir};
use crate::cursor::Cursor;

/// More saved registers, with those of remembered states, than any program that the rewriter accepts.
const MOST_RULES: usize = 1 << 17;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Row {
    /// A register and an offset, or no register and the digest of an expression.
    cfa: (Option<u64>, i64),
    return_address: Rule,
    /// The digests of all other rules: the plain ones, and those with an expression.
    digests: [u64; 2],
    arguments_size: u64,
    is_signed: bool,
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
    AtExpression,
    Expression,
}

impl Rule {
    fn has_expression(self) -> bool {
        matches!(self.kind, Kind::AtExpression | Kind::Expression)
    }

    fn digest(self, register: u64) -> u64 {
        if self.kind == Kind::Same { 0 } else { stir(register << 8 | self.kind as u64, self.operand) }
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

/// Keeps its allocations from one program to the next.
#[derive(Default)]
pub struct Interpreter {
    row: Row,
    return_register: u64,
    rules: Vec<(u64, Rule)>,
    initial: Vec<(u64, Rule)>,
    /// Each remembered row, with where its rules start in `remembered_rules`.
    remembered: Vec<(Row, usize)>,
    remembered_rules: Vec<(u64, Rule)>,
}

impl Interpreter {
    pub fn run(&mut self, record: &Record<'_>, rows: &mut Steps<Row>) -> Option<()> {
        (self.row, self.return_register) =
            (Row { cfa: (Some(0), 0), ..Row::default() }, record.common.handling.return_register);
        self.rules.clear();
        self.initial.clear();
        self.remembered.clear();
        self.remembered_rules.clear();
        let mut address = record.range.start;
        for (program, is_initial) in [(record.common.program, true), (record.program, false)] {
            let mut program = Cursor::new(program, 0);
            while let Some(opcode) = program.byte() {
                let units = match opcode {
                    0x40..=0x7f => (opcode & 0x3f).into(),
                    2..=4 => program.fixed(1 << (opcode - 2), false)?,
                    _ => {
                        self.execute(opcode, &mut program, record.common.data_unit)?;
                        continue;
                    }
                };
                if !is_initial {
                    rows.push(address, self.row);
                    address = address.saturating_add(units.saturating_mul(record.common.code_unit));
                }
            }
            if is_initial {
                self.initial.clone_from(&self.rules);
            }
        }
        rows.push(address, self.row);
        Some(())
    }

    #[inline]
    fn execute(&mut self, opcode: u8, program: &mut Cursor<'_>, unit: i64) -> Option<()> {
        let scaled = |units: i64| units.wrapping_mul(unit);
        match opcode {
            0 => {}
            0x0e => self.row.cfa = (Some(self.row.cfa.0?), program.uleb()?.cast_signed()),
            0x13 => self.row.cfa = (Some(self.row.cfa.0?), scaled(program.sleb()?)),
            0x0c => self.row.cfa = (Some(program.uleb()?), program.uleb()?.cast_signed()),
            0x12 => self.row.cfa = (Some(program.uleb()?), scaled(program.sleb()?)),
            0x0d => self.row.cfa.0 = Some(self.row.cfa.0.and(program.uleb())?),
            0x0f => self.row.cfa = (None, expression(program)?.cast_signed()),
            0x2d => self.row.is_signed ^= true,
            0x2e => self.row.arguments_size = program.uleb()?,
            0x0a => {
                self.remembered.push((self.row, self.remembered_rules.len()));
                self.remembered_rules.extend(&self.rules);
            }
            0x0b => {
                let (row, first) = self.remembered.pop()?;
                self.row = Row { arguments_size: self.row.arguments_size, ..row };
                self.rules.clear();
                self.rules.extend(self.remembered_rules.drain(first..));
            }
            _ => {
                let register = if opcode >= 0x80 { (opcode & 0x3f).into() } else { program.uleb()? };
                let offset = |kind, units: i64| Rule { kind, operand: scaled(units).cast_unsigned() };
                let rule = match opcode {
                    0x80..=0xbf | 0x05 => offset(Kind::AtOffset, program.uleb()?.cast_signed()),
                    0x2f => offset(Kind::AtOffset, program.uleb()?.cast_signed().wrapping_neg()),
                    0x11 => offset(Kind::AtOffset, program.sleb()?),
                    0x14 => offset(Kind::Offset, program.uleb()?.cast_signed()),
                    0x15 => offset(Kind::Offset, program.sleb()?),
                    0xc0..=0xff | 0x06 => {
                        self.initial.iter().find(|it| it.0 == register).map(|it| it.1).unwrap_or_default()
                    }
                    0x07 => Rule { kind: Kind::Undefined, operand: 0 },
                    0x08 => Rule::default(),
                    0x09 => Rule { kind: Kind::Register, operand: program.uleb()? },
                    0x10 => Rule { kind: Kind::AtExpression, operand: expression(program)? },
                    0x16 => Rule { kind: Kind::Expression, operand: expression(program)? },
                    _ => return None,
                };
                self.set(register, rule);
            }
        }
        (self.rules.len() + self.remembered_rules.len() < MOST_RULES).then_some(())
    }

    fn set(&mut self, register: u64, rule: Rule) {
        let position = self.rules.iter().position(|it| it.0 == register);
        let replaced = position.map(|position| self.rules.swap_remove(position).1).unwrap_or_default();
        if rule.kind != Kind::Same {
            self.rules.push((register, rule));
        }
        if register == self.return_register {
            self.row.return_address = rule;
        } else {
            for rule in [replaced, rule] {
                self.row.digests[usize::from(rule.has_expression())] ^= rule.digest(register);
            }
        }
    }
}

fn expression(program: &mut Cursor<'_>) -> Option<u64> {
    Some(program.counted()?.bytes.iter().fold(0, |digest, &byte| stir(digest, byte.into())))
}
