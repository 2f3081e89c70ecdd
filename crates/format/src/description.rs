//! What each counter of a profile means, in the original file's link-time addresses.
//!
//! A description is a run of [`Group`]s. A group is a function with its cold fragments: code that moves, or stays,
//! as one. Counters and indirect sites are numbered from 0 in the order they appear, across all groups.
//!
//! # Reading counts
//!
//! - A block's count is the sum of the edges, of any group, that lead to its address. It is unknown if one of them
//!   is neither [`Edge::counted`] nor a [`Sum`].
//! - A function's calls are the sum of the [`EdgeKind::is_call`] edges that lead to its address. They are unknown if
//!   its group did not move.
//! - An indirect site says who called whom, but adds to no block or function: each such call goes to the callee's old
//!   address, where an [`EdgeKind::Entry`] counts it.
//! - A site with a [`Site::stub`] stands for a `Call` or `TailCall` edge to that stub, whose count is the sum of the
//!   site's counters, late keys aside. It is no jump site in the next rule.
//! - A group has *escaped* when some of its original code ran, uncounted. That is so if one of its
//!   [`EdgeKind::Escape`] edges was taken, if a jump site of it has unattributed targets, or if any site reached an
//!   address in one of its functions that is not the end of an `Entry` edge. Its blocks, edges and sites are then
//!   unknown. Its functions' calls still hold, unless it [`Group::reenters`].
//!
//! # Coverage mode
//!
//! Each counter is a flag, there are no sites, and an edge that is not counted may yet be known:
//!
//! - If it is the only edge to its block, it was taken if an edge from that block was.
//! - A `Call` or `TailCall` that is not counted only marks its block as ending in one, and leads nowhere. An `Entry` stands
//!   for every call of its function, and an `Arrival` may stand for any way into its block.

use alloc::vec::Vec;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// If false, the group has functions and nothing else.
    pub moved: bool,
    /// The original code may branch to a function's first byte, which would pass for a call.
    pub reenters: bool,
    /// In address order.
    pub functions: Vec<Function>,
    /// In address order, and only in edges and coverage mode. Two overlap where a branch skips an instruction's prefix.
    pub blocks: Vec<Block>,
    pub edges: Vec<Edge>,
    pub sites: Vec<Site>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub address: u64,
    pub size: u64,
    /// A `.cold` part, which is jumped to and never called.
    pub fragment: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub size: u32,
    pub instructions: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub kind: EdgeKind,
    /// The last instruction of the block it leaves, or 0 if it has no source.
    pub from: u64,
    /// Where it leads, or 0 if the kind has no destination.
    pub to: u64,
    /// Whether it has a counter. An edge between an exclusive load and its store may not.
    pub counted: bool,
    /// What gives its count in place of a counter.
    pub sum: Option<Sum>,
}

/// The edges of the same group whose counts add up to an edge's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sum {
    /// Those that lead to the block that it leaves. Any sum among them is of this kind, and leaves an earlier block.
    WaysIn,
    /// The edges and sites that leave the block that it leads to, other than a `Resume`. Any sum among them is of this
    /// kind, and leads to a later block.
    WaysOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum EdgeKind {
    /// To the next instruction: a branch not taken, or a block that runs into another.
    Fallthrough,
    /// A direct jump or a taken branch, within the group.
    Branch,
    /// Through a jump table.
    Table,
    /// To the instruction after a call or system call. `from` is the call.
    Resume,
    /// A direct call. `to` may be a PLT stub or code that did not move.
    Call,
    /// A direct jump, branch or fall-through into another function, not always to its first byte.
    TailCall,
    /// An arrival at an original address: from another module, through a pointer, or from code that did not move.
    /// No source.
    Entry,
    /// From the unwinder to a landing pad. No source.
    Landing,
    /// An indirect jump found its target in the group's lookup table. No destination.
    Dispatch,
    /// The other end of a `Dispatch`. No source.
    Arrival,
    /// Control went on in the group's original code, or may have come back there from outside. No destination.
    Escape,
}

impl EdgeKind {
    const ALL: [Self; 11] = {
        use EdgeKind::*;
        [Fallthrough, Branch, Table, Resume, Call, TailCall, Entry, Landing, Dispatch, Arrival, Escape]
    };

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::TailCall | Self::Entry)
    }

    pub fn has_source(self) -> bool {
        !matches!(self, Self::Entry | Self::Landing | Self::Arrival)
    }

    pub fn has_destination(self) -> bool {
        !matches!(self, Self::Dispatch | Self::Escape)
    }
}

/// An indirect call or jump whose targets are recorded as the program finds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub address: u64,
    pub is_jump: bool,
    /// The instruction is a direct one to this PLT stub, and its target is what the stub's slot holds.
    pub stub: Option<u64>,
}

/// The flags that a group starts with.
const MOVED: u64 = 1;
const REENTERS: u64 = 2;
/// Its blocks and edges leave out what is usual. Those that release 0.1.0 wrote do not.
const TERSE: u64 = 4;

/// From an instruction to the next, these are the usual distances: they are the lengths of branches and calls.
const STEPS: [u64; 4] = [2, 4, 5, 6];

/// One of these comes before the tag of an edge that is a sum. No tag is so high.
const SUM_OF_WAYS_IN: u8 = 0xfe;
const SUM_OF_WAYS_OUT: u8 = 0xff;

/// An edge's first byte.
struct Tag {
    kind: EdgeKind,
    counted: bool,
    /// Its source is that of the edge before, and is left out.
    same_source: bool,
    /// Its destination is this one of [`STEPS`] past its source, and is left out.
    step: Option<usize>,
}

impl Tag {
    /// The most that a byte has room for.
    const KINDS: u8 = 12;

    /// A number with a digit for each field, in mixed bases.
    fn to_byte(&self) -> u8 {
        let rest =
            self.step.map_or(0, |step| step as u8 + 1) << 2 | u8::from(self.same_source) << 1 | u8::from(self.counted);
        rest * Self::KINDS + self.kind as u8
    }

    fn from_byte(byte: u8) -> Option<Self> {
        let (rest, kind) = (usize::from(byte / Self::KINDS), *EdgeKind::ALL.get(usize::from(byte % Self::KINDS))?);
        let tag = Self { kind, counted: rest & 1 != 0, same_source: rest & 2 != 0, step: (rest >> 2).checked_sub(1) };
        (rest >> 2 <= STEPS.len()).then_some(tag)
    }

    fn from_plain_byte(byte: u8) -> Option<Self> {
        const UNCOUNTED: u8 = 0x80;
        let kind = *EdgeKind::ALL.get(usize::from(byte & !UNCOUNTED))?;
        Some(Self { kind, counted: byte & UNCOUNTED == 0, same_source: false, step: None })
    }
}

impl Group {
    /// Appends the group. Each address is stored as its distance from the one before, so most take one byte.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut writer = Writer { out, previous: 0 };
        writer.number((u64::from(self.moved) * MOVED) | (u64::from(self.reenters) * REENTERS) | TERSE);
        writer.number(self.functions.len() as u64);
        for function in &self.functions {
            writer.address(function.address);
            writer.number(function.size << 1 | u64::from(function.fragment));
        }
        writer.number(self.blocks.len() as u64);
        for block in &self.blocks {
            let is_apart = block.address != writer.previous;
            writer.number(u64::from(block.size) << 1 | u64::from(is_apart));
            if is_apart {
                writer.address(block.address);
            }
            writer.number(block.instructions.into());
            writer.previous = block.address.wrapping_add(block.size.into());
        }
        writer.number(self.edges.len() as u64);
        for edge in &self.edges {
            let same_source = edge.from == writer.previous;
            let source = if edge.kind.has_source() { edge.from } else { writer.previous };
            let step = STEPS.iter().position(|&step| edge.to.wrapping_sub(source) == step);
            writer.out.extend(edge.sum.map(|sum| if sum == Sum::WaysIn { SUM_OF_WAYS_IN } else { SUM_OF_WAYS_OUT }));
            writer.out.push(Tag { kind: edge.kind, counted: edge.counted, same_source, step }.to_byte());
            if edge.kind.has_source() && !same_source {
                writer.address(edge.from);
            }
            if edge.kind.has_destination() && step.is_none() {
                writer.address(edge.to);
                writer.previous = source;
            }
        }
        writer.number(self.sites.len() as u64);
        for site in &self.sites {
            writer.address(site.address);
            writer.number(u64::from(site.is_jump) | u64::from(site.stub.is_some()) << 1);
            if let Some(stub) = site.stub {
                writer.address(stub);
                writer.previous = site.address;
            }
        }
    }

    /// Replaces `self` with the group at the front of `bytes` and steps past it, or returns `None` if it is damaged.
    pub fn decode(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let mut reader = Reader { bytes, previous: 0 };
        let flags = reader.number()?;
        (self.moved, self.reenters) = (flags & MOVED != 0, flags & REENTERS != 0);
        let is_terse = flags & TERSE != 0;
        reader.list(&mut self.functions, |reader| {
            let (address, size) = (reader.address()?, reader.number()?);
            address.checked_add(size >> 1)?;
            Some(Function { address, size: size >> 1, fragment: size & 1 != 0 })
        })?;
        reader.list(&mut self.blocks, |reader| {
            let (address, size) = if is_terse {
                let head = reader.number()?;
                (if head & 1 != 0 { reader.address()? } else { reader.previous }, head >> 1)
            } else {
                (reader.address()?, reader.number()?)
            };
            let size = u32::try_from(size).ok()?;
            reader.previous = address.checked_add(size.into())?;
            Some(Block { address, size, instructions: reader.number()?.try_into().ok()? })
        })?;
        reader.list(&mut self.edges, |reader| {
            let (sum, byte) = match reader.byte()? {
                SUM_OF_WAYS_IN => (Some(Sum::WaysIn), reader.byte()?),
                SUM_OF_WAYS_OUT => (Some(Sum::WaysOut), reader.byte()?),
                byte => (None, byte),
            };
            let Tag { kind, counted, same_source, step } =
                if is_terse { Tag::from_byte(byte) } else { Tag::from_plain_byte(byte) }?;
            let source = if kind.has_source() && !same_source { reader.address()? } else { reader.previous };
            let to = match step {
                _ if !kind.has_destination() => 0,
                Some(step) => source.wrapping_add(STEPS[step]),
                None => reader.address()?,
            };
            reader.previous = source;
            let from = if kind.has_source() { source } else { 0 };
            (sum.is_none() || !counted).then_some(Edge { kind, from, to, counted, sum })
        })?;
        reader.list(&mut self.sites, |reader| {
            let (address, flags) = (reader.address()?, reader.number()?);
            let stub = if flags & 2 != 0 { Some(reader.address()?) } else { None };
            reader.previous = address;
            Some(Site { address, is_jump: flags & 1 != 0, stub })
        })
    }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    previous: u64,
}

impl Writer<'_> {
    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8);
    }

    fn address(&mut self, address: u64) {
        let distance = address.wrapping_sub(self.previous) as i64;
        self.number(((distance << 1) ^ (distance >> 63)) as u64);
        self.previous = address;
    }
}

struct Reader<'a, 'data> {
    bytes: &'a mut &'data [u8],
    previous: u64,
}

impl Reader<'_, '_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn address(&mut self) -> Option<u64> {
        let zigzag = self.number()?;
        self.previous = self.previous.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        Some(self.previous)
    }

    fn list<T>(&mut self, items: &mut Vec<T>, item: impl Fn(&mut Self) -> Option<T>) -> Option<()> {
        items.clear();
        for _ in 0..self.number()? {
            items.push(item(self)?);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_edge_reads_back_at_every_distance() {
        let block = |address, size| Block { address, size, instructions: 3 };
        let blocks = [block(0x1000, 200), block(0x10c8, 5), block(0x10c9, u32::MAX), block(0x900, 0)].to_vec();
        let mut group = Group { moved: true, blocks, ..Group::default() };
        for (kind, counted) in EdgeKind::ALL.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
            for (from, to) in (0..32).map(|number| (0x1004 + number / 16, 0x1000 + number % 16)) {
                let (from, to) = (from * u64::from(kind.has_source()), to * u64::from(kind.has_destination()));
                let sums = [None, Some(Sum::WaysIn), Some(Sum::WaysOut)].into_iter().take(if counted { 1 } else { 3 });
                group.edges.extend(sums.map(|sum| Edge { kind, from, to, counted, sum }));
            }
        }
        let (mut bytes, mut read) = (Vec::new(), Group::default());
        group.encode(&mut bytes);
        let mut rest = &bytes[..];
        read.decode(&mut rest).unwrap();
        assert_eq!((read, rest.len()), (group, 0));
    }
}
