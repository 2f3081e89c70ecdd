//! Writes an FDE's program from the rows that it should give.

use std::cell::Cell;

use bolt_web_analysis::unwind::{Cfa, Cie, Fde, Row, Rule, for_each_operator};
use bolt_web_isa::{Abi, Origin, Stack};

use super::{put_sleb, put_uleb};

const DW_OP_PLUS_UCONST: u8 = 0x23;
const DW_OP_BREGX: u8 = 0x92;

/// The rows of an old FDE.
pub(super) struct Rows<'a> {
    rows: Vec<(u64, Row<'a>)>,
    end: u64,
    /// For code that the FDE does not cover, where unwinding must stop.
    beyond: Row<'a>,
    /// The index of the row that was found last, which most often is wanted next.
    recent: Cell<usize>,
}

impl<'a> Rows<'a> {
    pub fn of(cie: &Cie<'a>, fde: &Fde<'a>) -> Option<Self> {
        let mut rows = Vec::new();
        cie.for_each_row(fde, |address, row| rows.push((address, row.clone())))?;
        let mut beyond = cie.initial_row()?;
        beyond.set(cie.return_register, Some(Rule::Undefined));
        Some(Self { rows, end: fde.end, beyond, recent: Cell::new(0) })
    }

    /// The row before the instruction at `address`, which may be the FDE's end.
    pub fn at(&self, address: u64) -> &Row<'a> {
        let index = self.rows.partition_point(|row| row.0 <= address).saturating_sub(1);
        if address > self.end { &self.beyond } else { &self.rows[index].1 }
    }

    /// The row of all the instructions in `start..end`, if they have one.
    #[inline]
    fn throughout(&self, start: u64, end: u64) -> Option<&Row<'a>> {
        let covering = |index: usize| {
            let limit = self.rows.get(index + 1).map_or(self.end, |next| next.0.min(self.end));
            self.rows.get(index).filter(|row| row.0 <= start && end <= limit).map(|row| &row.1)
        };
        covering(self.recent.get()).or_else(|| {
            self.recent.set(self.rows.partition_point(|row| row.0 <= start).saturating_sub(1));
            covering(self.recent.get())
        })
    }

    /// Each row of the instructions in `start..end`, with its distance from `start`.
    pub fn within(&self, start: u64, end: u64) -> impl Iterator<Item = (u64, &Row<'a>)> {
        let later = &self.rows[self.rows.partition_point(|row| row.0 <= start)..];
        let later =
            later.iter().take_while(move |row| row.0 < end.min(self.end)).map(move |row| (row.0 - start, &row.1));
        let first = (start < self.end).then(|| (0, self.at(start)));
        first.into_iter().chain(later).chain((end > self.end).then(|| (self.end.saturating_sub(start), &self.beyond)))
    }
}

pub(super) struct ProgramWriter<'r, 'a> {
    cie: &'r Cie<'a>,
    abi: &'r Abi,
    initial: &'r Row<'a>,
    current: (&'r Row<'a>, Stack),
    offset: u64,
    pub bytes: Vec<u8>,
}

impl<'r, 'a> ProgramWriter<'r, 'a> {
    pub fn new(cie: &'r Cie<'a>, initial: &'r Row<'a>, abi: &'r Abi) -> Self {
        Self { cie, abi, initial, current: (initial, Stack::default()), offset: 0, bytes: Vec::new() }
    }

    /// Gives `size` bytes at `offset` the rows of the code that they stand for.
    #[inline]
    pub fn span(&mut self, offset: u64, size: u64, origin: Origin, rows: &'r Rows<'a>) {
        if let Some(row) = rows.throughout(origin.address, origin.address + if origin.copied { size.max(1) } else { 1 })
        {
            if !std::ptr::eq(self.current.0, row) || self.current.1 != origin.stack {
                self.row(offset, row, origin.stack);
            }
        } else if origin.copied {
            rows.within(origin.address, origin.address + size)
                .for_each(|(distance, row)| self.row(offset + distance, row, origin.stack));
        } else {
            self.row(offset, rows.at(origin.address), origin.stack);
        }
    }

    /// From `offset` on, the state is `row`, with the stack changed as `stack` says.
    pub fn row(&mut self, offset: u64, row: &'r Row<'a>, stack: Stack) {
        let (old, old_stack) = std::mem::replace(&mut self.current, (row, stack));
        let is_same = std::ptr::eq(old, row);
        if old_stack == stack && (is_same || old == row) {
            return;
        }
        self.advance(offset);
        let moved = old_stack.depth != stack.depth;
        self.change_cfa((old.cfa, old_stack.depth), (row.cfa, stack.depth));
        let link = self.cie.return_register;
        // A probe's copy of the link register matters only while the caller's value is still in it.
        let saved_link = |row: &Row<'_>, stack: Stack| {
            stack.saved_link.filter(|_| matches!(row.rule(link), None | Some(Rule::SameValue)))
        };
        let (was_saved, saved) = (saved_link(old, old_stack), saved_link(row, stack));
        for &(register, _) in old.rules.iter().filter(|rule| !is_same && row.rule(rule.0).is_none()) {
            self.set_rule(register, None, 0);
        }
        for &(register, rule) in &row.rules {
            if !is_same && old.rule(register) != Some(rule)
                || moved && matches!(rule, Rule::Expression(_) | Rule::ValueExpression(_))
            {
                self.set_rule(register, Some(rule), stack.depth);
            }
        }
        if let Some(place) = saved {
            let mut address = vec![DW_OP_BREGX, self.abi.dwarf_stack_pointer as u8];
            put_sleb(&mut address, place.into());
            self.set_rule(link, Some(Rule::Expression(&address)), 0);
        } else if was_saved.is_some() {
            self.set_rule(link, row.rule(link), stack.depth);
        }
        if old.arguments_size != row.arguments_size {
            self.instruction(0x2e, &[row.arguments_size]);
        }
        if old.signed != row.signed {
            self.bytes.push(0x2d);
        }
    }

    fn advance(&mut self, offset: u64) {
        let units = (offset - std::mem::replace(&mut self.offset, offset)) / self.cie.code_alignment;
        let (opcode, size) = match units {
            0 => return,
            1..0x40 => (0x40 | units as u8, 0),
            0x40..0x100 => (0x02, 1),
            0x100..0x10000 => (0x03, 2),
            _ => (0x04, 4),
        };
        self.bytes.push(opcode);
        self.bytes.extend(&units.to_le_bytes()[..size]);
    }

    fn change_cfa(&mut self, old: (Cfa<'_>, u16), new: (Cfa<'_>, u16)) {
        let shifted = |(cfa, depth)| match cfa {
            Cfa::Offset(register, offset) if register == self.abi.dwarf_stack_pointer => {
                Cfa::Offset(register, offset.wrapping_add(i64::from(depth)))
            }
            cfa => cfa,
        };
        match (shifted(old), shifted(new)) {
            (_, Cfa::Expression(expression)) if old != new => {
                self.bytes.push(0x0f);
                self.expression(expression, new.1);
            }
            (old, new) if old == new => {}
            (Cfa::Offset(same, _), Cfa::Offset(register, offset @ 0..)) if same == register => {
                self.instruction(0x0e, &[offset as u64])
            }
            (_, Cfa::Offset(register, offset @ 0..)) => self.instruction(0x0c, &[register.into(), offset as u64]),
            (_, Cfa::Offset(register, offset)) => {
                self.instruction(0x12, &[register.into()]);
                put_sleb(&mut self.bytes, offset / self.cie.data_alignment);
            }
            (_, Cfa::Expression(_)) => {}
        }
    }

    fn set_rule(&mut self, register: u16, rule: Option<Rule<'_>>, depth: u16) {
        let number = u64::from(register);
        match rule {
            // libgcc takes `restore` to mean "not saved", whatever the CIE says.
            None if self.initial.rule(register).is_none() && register < 0x40 => self.bytes.push(0xc0 | register as u8),
            None | Some(Rule::SameValue) => self.instruction(0x08, &[number]),
            Some(Rule::Undefined) => self.instruction(0x07, &[number]),
            Some(Rule::Offset(units @ 0..)) if register < 0x40 => {
                self.instruction(0x80 | register as u8, &[units as u64])
            }
            Some(Rule::Offset(units) | Rule::ValueOffset(units)) => {
                self.instruction(if matches!(rule, Some(Rule::Offset(_))) { 0x11 } else { 0x15 }, &[number]);
                put_sleb(&mut self.bytes, units);
            }
            Some(Rule::Register(other)) => self.instruction(0x09, &[number, other.into()]),
            Some(Rule::Expression(expression) | Rule::ValueExpression(expression)) => {
                self.instruction(if matches!(rule, Some(Rule::Expression(_))) { 0x10 } else { 0x16 }, &[number]);
                self.expression(expression, depth);
            }
        }
    }

    fn instruction(&mut self, opcode: u8, operands: &[u64]) {
        self.bytes.push(opcode);
        operands.iter().for_each(|&operand| put_uleb(&mut self.bytes, operand));
    }

    /// Writes an expression so that it sees the stack pointer as it was before a probe moved it down by `depth`.
    fn expression(&mut self, expression: &[u8], depth: u16) {
        let mut adjusted = Vec::new();
        let known = for_each_operator(expression, |operator, register| {
            adjusted.extend(operator);
            if depth != 0 && register == Some(self.abi.dwarf_stack_pointer) {
                adjusted.push(DW_OP_PLUS_UCONST);
                put_uleb(&mut adjusted, depth.into());
            }
        });
        let expression = if known.is_some() { &adjusted } else { expression };
        put_uleb(&mut self.bytes, expression.len() as u64);
        self.bytes.extend(expression);
    }
}
