//! Runs an FDE's program.

use super::cursor::Cursor;
use super::{Cie, Fde};

/// Deeper nesting of remembered states, or more registers, than any compiler writes.
const LIMIT: usize = 256;

/// A copy may restate a row at each probe, and start from the CIE in each function, so both must be small.
const HEAVIEST_ROW: usize = 512;
const LONGEST_CIE_PROGRAM: usize = 1024;

/// Each row repeats the rules of the one before, so a short program can describe a huge table. This is how much
/// [`Row::weight`] the rows of a program may have together.
fn heaviest_table(program: &[u8]) -> usize {
    program.len().saturating_mul(32).saturating_add(1 << 14).min(1 << 22)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa<'a> {
    Offset(u16, i64),
    Expression(&'a [u8]),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule<'a> {
    Undefined,
    SameValue,
    /// Saved this many data alignment units from the CFA.
    Offset(i64),
    ValueOffset(i64),
    Register(u16),
    Expression(&'a [u8]),
    ValueExpression(&'a [u8]),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub cfa: Cfa<'a>,
    /// By register number. A register with no rule has its caller's value.
    pub rules: Vec<(u16, Rule<'a>)>,
    /// Bytes of pushed arguments, which the unwinder pops before it lands.
    pub arguments_size: u64,
    /// The return address carries an AArch64 pointer signature.
    pub signed: bool,
}

impl<'a> Row<'a> {
    /// Its rules, and the bytes of their expressions.
    fn weight(&self) -> usize {
        let rules = self.rules.iter().map(|(_, rule)| match rule {
            Rule::Expression(bytes) | Rule::ValueExpression(bytes) => 1 + bytes.len(),
            _ => 1,
        });
        rules.sum::<usize>() + if let Cfa::Expression(bytes) = self.cfa { bytes.len() } else { 0 }
    }

    pub fn rule(&self, register: u16) -> Option<Rule<'a>> {
        self.rules.binary_search_by_key(&register, |rule| rule.0).ok().map(|index| self.rules[index].1)
    }

    pub fn set(&mut self, register: u16, rule: Option<Rule<'a>>) {
        match (self.rules.binary_search_by_key(&register, |rule| rule.0), rule) {
            (Ok(index), Some(rule)) => self.rules[index].1 = rule,
            (Ok(index), None) => drop(self.rules.remove(index)),
            (Err(index), Some(rule)) => self.rules.insert(index, (register, rule)),
            (Err(_), None) => {}
        }
    }
}

impl<'a> Cie<'a> {
    /// The row that each of its FDEs starts from.
    pub fn initial_row(&self) -> Option<Row<'a>> {
        let empty = Row { cfa: Cfa::Offset(0, 0), rules: Vec::new(), arguments_size: 0, signed: false };
        let mut row = empty.clone();
        let program = Some(self.instructions).filter(|program| program.len() <= LONGEST_CIE_PROGRAM)?;
        self.run(program, &empty, &mut row, &mut |_, _| Some(()))?;
        Some(row)
    }

    /// Calls `visit` with each row of `fde` and the address where it starts, in order. Returns `None` at damage.
    pub fn for_each_row(&self, fde: &Fde<'a>, mut visit: impl FnMut(u64, &Row<'a>)) -> Option<()> {
        let initial = self.initial_row()?;
        let (mut row, mut address) = (initial.clone(), fde.start);
        let mut allowance = heaviest_table(fde.instructions);
        let weigh = |row: &Row<'a>| Some(row.weight()).filter(|&weight| weight <= HEAVIEST_ROW);
        self.run(fde.instructions, &initial, &mut row, &mut |units, row| {
            if units != 0 {
                allowance = allowance.checked_sub(weigh(row)?)?;
                visit(address, row);
                address = address.saturating_add(units.saturating_mul(self.code_alignment));
            }
            Some(())
        })?;
        weigh(&row)?;
        visit(address, &row);
        Some(())
    }

    fn run(
        &self,
        program: &'a [u8],
        initial: &Row<'a>,
        row: &mut Row<'a>,
        advance: &mut impl FnMut(u64, &Row<'a>) -> Option<()>,
    ) -> Option<()> {
        let mut cursor = Cursor { rest: program, address: 0 };
        let mut remembered = Vec::new();
        let register = |cursor: &mut Cursor<'_>| u16::try_from(cursor.uleb()?).ok();
        let unsigned = |cursor: &mut Cursor<'_>| i64::try_from(cursor.uleb()?).ok();
        while let Some(opcode) = cursor.byte() {
            let (cursor, low) = (&mut cursor, opcode & 0x3f);
            // An expression leaves no register or offset for a later instruction to keep.
            let cfa = if let Cfa::Offset(register, offset) = row.cfa { Some((register, offset)) } else { None };
            match opcode {
                0x00 => {}
                0x40..=0x7f => advance(low.into(), row)?,
                0x02..=0x04 => advance(cursor.unsigned(1 << (opcode - 2))?, row)?,
                0x80..=0xbf => row.set(low.into(), Some(Rule::Offset(unsigned(cursor)?))),
                0xc0..=0xff => row.set(low.into(), initial.rule(low.into())),
                0x05..=0x09 | 0x10 | 0x11 | 0x14..=0x16 => {
                    let number = register(cursor)?;
                    let rule = match opcode {
                        0x05 => Some(Rule::Offset(unsigned(cursor)?)),
                        0x06 => initial.rule(number),
                        0x07 => Some(Rule::Undefined),
                        0x08 => Some(Rule::SameValue),
                        0x09 => Some(Rule::Register(register(cursor)?)),
                        0x10 => Some(Rule::Expression(cursor.block()?)),
                        0x11 => Some(Rule::Offset(cursor.sleb()?)),
                        0x14 => Some(Rule::ValueOffset(unsigned(cursor)?)),
                        0x15 => Some(Rule::ValueOffset(cursor.sleb()?)),
                        _ => Some(Rule::ValueExpression(cursor.block()?)),
                    };
                    row.set(number, rule);
                }
                0x0a => remembered.push(row.clone()),
                // libgcc keeps the arguments' size apart from the state that it remembers.
                0x0b => *row = Row { arguments_size: row.arguments_size, ..remembered.pop()? },
                0x0c => row.cfa = Cfa::Offset(register(cursor)?, unsigned(cursor)?),
                0x0d => row.cfa = Cfa::Offset(register(cursor)?, cfa?.1),
                0x0e => row.cfa = Cfa::Offset(cfa?.0, unsigned(cursor)?),
                0x0f => row.cfa = Cfa::Expression(cursor.block()?),
                0x12 => row.cfa = Cfa::Offset(register(cursor)?, cursor.sleb()?.checked_mul(self.data_alignment)?),
                0x13 => row.cfa = Cfa::Offset(cfa?.0, cursor.sleb()?.checked_mul(self.data_alignment)?),
                0x2d => row.signed = !row.signed,
                0x2e => row.arguments_size = cursor.uleb()?,
                _ => return None,
            }
            if remembered.len().max(row.rules.len()) > LIMIT {
                return None;
            }
        }
        Some(())
    }
}
