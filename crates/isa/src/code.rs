//! The buffer that all new code is written into.
//!
//! Nobody who writes here knows an address or a distance. Code names a [`Target`]; branches get their size when the
//! buffer is assembled, and other references their value when it is linked. The buffer also remembers which original
//! instruction each byte stands for, and from that come the unwind, exception and line tables of the copy.
//!
//! Code goes into *parts*, one for each future FDE. A part is three streams: its main line, behind it the stubs, and
//! last the paths that are seldom taken. A stream holds no bytes for a branch, so a position is a byte count and the number of gaps before it.

use crate::references::FlatTarget;
use crate::{Environment, Register};

pub(crate) const STREAMS_IN_PART: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Label(Label),
    /// An address of the original file.
    Old(u64),
    /// The copy of the code that has an entry at this original address.
    Copy(u64),
    /// One of the tables that come with this code.
    Table(u32),
    Symbol(Symbol),
}

/// An address or a number that a pass names while it writes code, and gives a value when that is linked. Its two
/// fields mean what the pass likes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub kind: u8,
    pub index: u32,
}

impl Target {
    pub const fn symbol(kind: u8, index: u32) -> Self {
        Self::Symbol(Symbol { kind, index })
    }
}

/// What a conditional branch tests, in an encoding of the CPU's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    Jump,
    /// Names the link register, where there is one.
    Call(Option<Register>),
    If(Condition),
}

#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub kind: BranchKind,
    pub target: Target,
    /// A register that a long form may overwrite.
    pub scratch: Option<Register>,
}

/// Code in one section is contiguous. The two may end up far apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Section {
    #[default]
    Main,
    Cold,
}

/// What added code has done to the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// How far the stack pointer is below the original code's.
    pub depth: u16,
    /// The link register is saved this far above the stack pointer.
    pub saved_link: Option<u8>,
}

/// The original code that some bytes stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub address: u64,
    /// Byte for byte from `address` on. Otherwise every byte stands for the moment before the instruction there.
    pub copied: bool,
    /// If the bytes do the work of the instruction at `address`, its length; else 0. Breakpoints go to such bytes.
    pub replaces: u8,
    pub stack: Stack,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub bytes: u32,
    pub gaps: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Gap {
    Branch(Branch),
    /// Pads to a multiple of `to`, unless that takes more than `at_most` bytes.
    Align {
        to: u8,
        at_most: u8,
    },
}

#[derive(Default)]
pub(crate) struct Stream {
    pub section: Section,
    pub bytes: Vec<u8>,
    pub gaps: Vec<(u32, Gap)>,
    pub fixups: Vec<(Position, u8, FlatTarget)>,
    pub origins: Vec<(Position, Origin)>,
    pub lock_prefixes: Vec<Position>,
}

pub struct Suspended(usize, Origin);

#[derive(Default)]
pub struct Code {
    pub environment: Environment,
    pub(crate) streams: Vec<Stream>,
    /// Streams past this many are empty, and kept for their allocations.
    pub(crate) used: usize,
    pub(crate) labels: Vec<Option<(u32, Position)>>,
    current: usize,
    origin: Origin,
}

impl Code {
    pub fn new(environment: Environment) -> Self {
        Self { environment, ..Self::default() }
    }

    pub fn clear(&mut self) {
        for stream in &mut self.streams[..self.used] {
            stream.bytes.clear();
            stream.gaps.clear();
            stream.fixups.clear();
            stream.origins.clear();
            stream.lock_prefixes.clear();
        }
        self.labels.clear();
        self.used = 0;
    }

    /// Adds a part, behind the others of its section, and goes on in it.
    pub fn add_part(&mut self, section: Section) {
        self.current = self.used;
        self.used += STREAMS_IN_PART;
        if self.streams.len() < self.used {
            self.streams.resize_with(self.used, Stream::default);
        }
        self.streams[self.current..self.used].iter_mut().for_each(|stream| stream.section = section);
    }

    pub fn select_part(&mut self, part: usize) {
        self.current = part * STREAMS_IN_PART;
    }

    /// Writes a path that is seldom taken, at the current part's end. Within an aside, the new one is jumped over.
    pub fn aside(&mut self, write: impl FnOnce(&mut Self)) {
        let (stream, origin) = (self.current, self.origin);
        let last = self.main_line() + STREAMS_IN_PART - 1;
        if stream == last {
            let after = self.label();
            self.jump(after);
            write(self);
            self.bind(after);
            self.set_origin(origin);
        } else {
            self.current = last;
            self.set_origin(Origin { replaces: 0, ..origin });
            write(self);
            (self.current, self.origin) = (stream, origin);
        }
    }

    /// Notes where writing has got to, for [`Self::resume`].
    pub fn suspend(&self) -> Suspended {
        Suspended(self.current, self.origin)
    }

    pub fn resume(&mut self, Suspended(stream, origin): Suspended) {
        (self.current, self.origin) = (stream, origin);
    }

    fn main_line(&self) -> usize {
        self.current - self.current % STREAMS_IN_PART
    }

    /// Goes on in the current part's main line, or behind it.
    pub fn set_aside(&mut self, aside: bool) {
        self.current = self.main_line() + usize::from(aside);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = Some((self.current as u32, self.position()));
    }

    /// A label that is bound to this place.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    /// Whether `label` is bound to this place, so that nothing has been written since.
    pub fn is_at(&self, label: Label) -> bool {
        self.labels[label.0 as usize] == Some((self.current as u32, self.position()))
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.streams[self.current].bytes.extend_from_slice(bytes);
    }

    /// Writes bytes that `Emit::apply_fixup` completes, given `kind`, once `target` has a value.
    #[inline]
    pub fn fixup(&mut self, bytes: &[u8], kind: u8, target: Target) {
        self.flat_fixup(bytes, kind, FlatTarget::of(target));
    }

    fn flat_fixup(&mut self, bytes: &[u8], kind: u8, target: FlatTarget) {
        let position = self.position();
        self.streams[self.current].fixups.push((position, kind, target));
        self.bytes(bytes);
    }

    pub fn branch(&mut self, kind: BranchKind, target: Target, scratch: Option<Register>) {
        self.gap(Gap::Branch(Branch { kind, target, scratch }));
    }

    pub fn jump(&mut self, label: Label) {
        self.branch(BranchKind::Jump, Target::Label(label), None);
    }

    pub fn jump_if(&mut self, condition: Condition, label: Label) {
        self.branch(BranchKind::If(condition), Target::Label(label), None);
    }

    /// Pads with no-ops to a multiple of `to`, unless that takes more than `at_most` bytes.
    pub fn align(&mut self, to: u8, at_most: u8) {
        self.gap(Gap::Align { to, at_most });
    }

    /// Says that the next byte is a prefix which the runtime may replace with `lock`.
    pub fn lock_prefix(&mut self) {
        let position = self.position();
        self.streams[self.current].lock_prefixes.push(position);
    }

    /// Copies original instructions as they are.
    pub fn copy(&mut self, address: u64, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.set_origin(Origin { address, copied: true, replaces: 0, stack: Stack::default() });
            self.bytes(bytes);
        }
    }

    /// Says that what follows runs in the state before the original instruction at `address`.
    pub fn before(&mut self, address: u64) {
        self.instead_of(address, 0);
    }

    /// Says also that what follows runs whenever that instruction, of `length` bytes, would have.
    pub fn instead_of(&mut self, address: u64, length: u8) {
        self.set_origin(Origin { address, copied: false, replaces: length, stack: Stack::default() });
    }

    /// Says how the stack stands for what follows.
    pub fn stack(&mut self, stack: Stack) {
        self.set_origin(Origin { stack, ..self.origin });
    }

    pub fn current_stack(&self) -> Stack {
        self.origin.stack
    }

    /// Says that the last instruction moved the stack pointer down by `bytes`.
    pub fn grew_stack(&mut self, bytes: i16) {
        let stack = self.origin.stack;
        let saved_link = stack.saved_link.map(|offset| offset.wrapping_add(bytes as u8));
        self.stack(Stack { depth: stack.depth.wrapping_add_signed(bytes), saved_link });
    }

    /// Inlined, as an `Origin` that is passed in memory is read back whole before its fields have got there.
    #[inline(always)]
    fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
        let position = self.position();
        let origins = &mut self.streams[self.current].origins;
        match origins.last_mut() {
            Some(last) if last.0 == position => last.1 = origin,
            Some(last) if last.1 == origin && !origin.copied => {}
            _ => origins.push((position, origin)),
        }
    }

    #[inline(always)]
    fn gap(&mut self, gap: Gap) {
        let stream = &mut self.streams[self.current];
        stream.gaps.push((stream.bytes.len() as u32, gap));
    }

    #[inline]
    fn position(&self) -> Position {
        let stream = &self.streams[self.current];
        Position { bytes: stream.bytes.len() as u32, gaps: stream.gaps.len() as u32 }
    }
}
