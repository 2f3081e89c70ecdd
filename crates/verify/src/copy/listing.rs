//! Reads a unit's copy, and checks that each moved instruction does what it did.

use std::cell::Cell;
use std::ops::Range;

use crate::cpu::{Cpu, Flow, Instruction, Located};
use crate::files::Files;
use crate::witness::{Span, SpanKind, Unit};
use crate::{Fault, Problem};

#[derive(Default)]
pub struct Listing {
    /// In address order within a part.
    pub nodes: Vec<Node>,
    pub parts: Vec<Part>,
    /// For each byte of each part, the node that starts there. Where none does, it holds anything.
    node_at: Vec<u32>,
}

pub struct Part {
    /// An address in the function that it stands for.
    pub original: u64,
    pub addresses: Range<u64>,
    pub nodes: Range<usize>,
    /// Where its bytes start in `node_at`.
    first_byte: usize,
}

/// A run of copied instructions, or one instruction of any other kind.
pub struct Node {
    pub address: u64,
    /// The original address that it stands for.
    pub origin: u64,
    pub size: u32,
    pub role: Role,
    /// How far added code has lowered the stack pointer before it.
    pub depth: Cell<i16>,
    pub instruction: Instruction,
}

/// All but `Added` are *anchors*: they run exactly when their original would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its `instruction` is the last one.
    Copied,
    /// Has the effect of its `instruction`, which is the original one and reads the program counter.
    Restated,
    /// The first of the instructions that take the place of a transfer of control.
    StandIn,
    Added,
}

impl Node {
    /// The depth of a node that no walk has come to.
    pub const UNREACHED: i16 = i16::MIN;

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.size)
    }
}

impl Part {
    pub fn blame<'a>(&'a self, node: usize, listing: &'a Listing) -> impl FnOnce(Problem) -> Fault + 'a {
        move |problem| problem.at(self.original, listing.nodes[node].address)
    }
}

impl Listing {
    pub fn read<C: Cpu>(&mut self, files: &Files<'_>, unit: Unit<'_>) -> Result<(), Fault> {
        self.nodes.clear();
        self.parts.clear();
        let (mut spans, mut first_byte) = (unit.span_reader(), 0);
        for &start in unit.parts {
            let (first, mut original) = (self.nodes.len(), None);
            let mut new = Located { address: start, bytes: files.new.code(start) };
            while let Some(span) = spans.next_in_part() {
                let original = *original.get_or_insert(span.original);
                self.read_span::<C>(files, span, new).map_err(|problem| problem.at(original, new.address))?;
                new = skip(new, span.size as usize);
            }
            let Some(original) = original else { continue };
            self.parts.push(Part {
                original,
                addresses: start..new.address,
                nodes: first..self.nodes.len(),
                first_byte,
            });
            let end = first_byte + (new.address - start) as usize;
            self.node_at.resize(self.node_at.len().max(end), 0);
            for (node, index) in self.nodes[first..].iter().zip(first as u32..) {
                self.node_at[first_byte + (node.address - start) as usize] = index;
            }
            first_byte = end;
        }
        self.parts.sort_by_key(|part| part.addresses.start);
        Ok(())
    }

    /// The node that starts at `address`.
    #[inline]
    pub fn find(&self, address: u64) -> Option<usize> {
        let part = self.parts.get(self.parts.partition_point(|part| part.addresses.end <= address))?;
        let index = self.node_at[part.first_byte + address.checked_sub(part.addresses.start)? as usize] as usize;
        self.nodes.get(index).is_some_and(|node| node.address == address).then_some(index)
    }

    #[inline]
    fn read_span<C: Cpu>(&mut self, files: &Files<'_>, span: Span, new: Located<'_>) -> Result<(), Problem> {
        let size = span.size as usize;
        let bytes = new.bytes.get(..size).ok_or(Problem::Undecodable)?;
        let node = |address, size: usize, role, instruction| {
            let depth = Cell::new(if role == Role::Added { Node::UNREACHED } else { 0 });
            Node { address, origin: span.original, size: size as u32, role, depth, instruction }
        };
        let (mut offset, mut role) = (0, Role::Added);
        if span.kind != SpanKind::Inserted {
            let old = Located { address: span.original, bytes: files.old.code(span.original) };
            if span.kind == SpanKind::Copied {
                let last = check_copied::<C>(old, Located { bytes, ..new }).ok_or(Problem::Instruction)?;
                self.nodes.push(node(new.address, size, Role::Copied, last));
                return Ok(());
            }
            let original = C::decode(old.bytes, old.address).ok_or(Problem::Undecodable)?;
            // A call to the next instruction is made for the sake of its return address.
            if original.flow() == Flow::Relative
                || (original.flow(), original.target) == (Flow::Call, original.end(old.address))
            {
                offset = C::restates(old, Located { bytes, ..new }).ok_or(Problem::Instruction)?;
                self.nodes.push(node(new.address, offset, Role::Restated, original));
            } else {
                role = Role::StandIn;
            }
        }
        while offset < size {
            let Located { address, bytes } = skip(new, offset);
            let instruction = C::decode_added(bytes, size - offset, address).ok_or(Problem::Undecodable)?;
            files.check_added::<C>(bytes, instruction)?;
            self.nodes.push(node(address, instruction.length().into(), role, instruction));
            (offset, role) = (offset + usize::from(instruction.length()), Role::Added);
        }
        Problem::Undecodable.unless(offset == size)
    }
}

fn skip(code: Located<'_>, count: usize) -> Located<'_> {
    Located { address: code.address + count as u64, bytes: &code.bytes[count..] }
}

/// Gives the last instruction of `new`, if it is a run of whole ones from `old` that do the same at any address.
#[inline]
fn check_copied<C: Cpu>(old: Located<'_>, new: Located<'_>) -> Option<Instruction> {
    if !old.bytes.starts_with(new.bytes) {
        return None;
    }
    let mut offset = 0;
    loop {
        let instruction = C::decode(&old.bytes[offset..], old.address + offset as u64)?;
        let end = offset + usize::from(instruction.length());
        if !matches!(instruction.flow(), Flow::Next | Flow::Idle | Flow::Trap) {
            let bytes = new.bytes.get(offset..end)?;
            let operand = |code: Located<'_>| C::operand(Located { address: code.address + offset as u64, bytes });
            if !matches!(instruction.flow(), Flow::IndirectJump | Flow::IndirectCall) || operand(old) != operand(new) {
                return None;
            }
        }
        if end >= new.bytes.len() {
            return (end == new.bytes.len()).then_some(instruction);
        }
        offset = end;
    }
}
