//! Reads code for what a rebuild leaves as it was: operations, constants, strings, and the names of what it imports.
//!
//! Registers, addresses, padding and plain jumps all change with the slightest edit, and are left out.

use bolt_web_analysis::{Analysis, Block, Image, Unit, plt_stubs};
use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{Flow, Gist, Instruction, Isa, Memory, Operation, Reference, Register, Registers, Traits};
use bolt_web_profile::Symbols;
use xxhash_rust::xxh3::xxh3_64;

use super::pairing::in_order;

/// A string or a name says as much as this many instructions' operations.
const MARK_WEIGHT: usize = 4;
const SHORTEST_STRING: usize = 2;
const LONGEST_STRING: usize = 200;
/// Of more features, those with the lowest hashes stand for all.
const MOST_FEATURES: usize = 96;

/// The functions of an [`Isa`] that matching needs, so that it is compiled once for all.
#[derive(Clone, Copy)]
pub(super) struct Cpu {
    decode: fn(&[u8], u64) -> Option<Instruction>,
    operation: fn(&[u8], u64) -> Operation,
    gist: fn(&[u8]) -> Option<Gist>,
}

impl Cpu {
    pub fn of<I: Isa>() -> Self {
        Self { decode: I::decode, operation: I::operation, gist: I::gist }
    }
}

/// One of the two files.
pub(super) struct Build<'a> {
    pub image: &'a Image<'a>,
    pub analysis: &'a Analysis,
    pub symbols: &'a Symbols,
    cpu: Cpu,
    stubs: Vec<(u64, &'a [u8])>,
}

/// What some code does.
#[derive(Default)]
pub(super) struct Content {
    /// Two hashes for each instruction, without its details and with them, and several for each mark.
    pub tokens: Vec<u32>,
    /// The hashes of strings and names.
    pub marks: Vec<u32>,
    /// The units that it calls, jumps to or takes the address of.
    pub callees: Vec<u32>,
    /// That of its last branch.
    pub test: Gist,
}

impl Content {
    pub fn mark(&mut self, hash: u32) {
        self.marks.push(hash);
        self.tokens.extend([hash; MARK_WEIGHT]);
    }

    pub fn hash(&self) -> u32 {
        self.tokens.iter().fold(0, |hash, &token| mix(hash, token))
    }

    /// A token that comes again is another feature each time.
    pub fn features(&self) -> Vec<u32> {
        let mut tokens = self.tokens.clone();
        tokens.sort_unstable();
        let runs = tokens.chunk_by(|one, next| one == next);
        let all = in_order(runs.flat_map(|run| (0..run.len() as u32).map(|number| mix(run[0], number))).collect());
        all[..all.len().min(MOST_FEATURES)].to_vec()
    }
}

impl<'a> Build<'a> {
    pub fn new(cpu: Cpu, image: &'a Image<'a>, analysis: &'a Analysis, symbols: &'a Symbols) -> Self {
        Self { image, analysis, symbols, cpu, stubs: plt_stubs(image.elf) }
    }

    pub fn unit(&self, index: u32) -> &'a Unit {
        &self.analysis.units[index as usize]
    }

    pub fn unit_at(&self, entry: u64) -> Option<u32> {
        self.analysis.entry_at(entry).map(|entry| entry.unit)
    }

    /// Adds what `block` does to `content`.
    pub fn read(&self, block: &Block, content: &mut Content) {
        let code = self.image.code_at(block.address);
        let (mut code, mut address) = (&code[..code.len().min(block.size as usize)], block.address);
        // The upper parts of addresses, which a later instruction completes.
        let (mut uppers, mut has_upper) = ([0; 32], Registers::NONE);
        while let Some(instruction) = (self.cpu.decode)(code, address)
            && let Some(bytes) = code.split_off(..instruction.length.into())
        {
            let target = match instruction.reference {
                Reference::Address(target) | Reference::Access(target) => Some(target),
                Reference::Constant(target) if self.image.fixed_address => Some(target),
                _ if instruction.reads.has_any(has_upper) => {
                    let (base, lower) = lower_part((self.cpu.operation)(bytes, address)).unzip();
                    let upper = base.filter(|&base| has_upper.has(base)).map(|base| uppers[usize::from(base.0)]);
                    upper.zip(lower).map(|(upper, lower)| u64::wrapping_add_signed(upper, lower))
                }
                _ => None,
            };
            has_upper &= !instruction.writes;
            if let (Reference::Upper(upper), Some(register)) = (instruction.reference, instruction.writes.first()) {
                (uppers[usize::from(register.0)], has_upper) = (upper, has_upper.with(register));
            }
            let target = target.filter(|&target| self.image.elf.load_at(Address(target)).is_some());
            self.add(instruction, bytes, target, content);
            address += u64::from(instruction.length);
        }
        let leaves = |flow: Flow| match flow {
            Flow::Call(to) => Some(to),
            Flow::Jump(to) | Flow::Branch(to) => block.taken()?.block().is_none().then_some(to),
            _ => None,
        };
        if let Some(to) = leaves(block.flow) {
            content.tokens.push(mix(!0, 0));
            self.refer(to, content);
        }
    }

    fn add(&self, instruction: Instruction, bytes: &[u8], target: Option<u64>, content: &mut Content) {
        if instruction.traits.has(Traits::PADDING | Traits::BRANCH_MARK)
            || matches!(instruction.flow, Flow::Jump(_) | Flow::Call(_))
        {
            return;
        }
        if let Some(gist) = (self.cpu.gist)(bytes) {
            let detail = if target.is_some() { 0 } else { gist.detail };
            content.tokens.extend([mix(gist.action, 0), mix(!gist.action, detail)]);
            content.test = gist;
        }
        target.into_iter().for_each(|target| self.refer(target, content));
    }

    fn refer(&self, target: u64, content: &mut Content) {
        let Image { elf, relocations, .. } = *self.image;
        let stub = || self.stubs.binary_search_by_key(&target, |stub| stub.0).ok().map(|index| self.stubs[index].1);
        let slot = || Some(relocations.symbol(elf, relocations.at(Address(target))?.1)?.name);
        if let Some(unit) = self.unit_at(target) {
            content.callees.push(unit);
        } else if let Some(text) = stub().or_else(slot).or_else(|| string_at(elf, target)) {
            content.mark(hash_of(text));
        }
    }
}

fn lower_part(operation: Operation) -> Option<(Register, i64)> {
    let (Operation::Sum { sum: memory, .. } | Operation::Load { from: memory, .. } | Operation::Access(memory)) =
        operation
    else {
        return None;
    };
    let Memory { base: Some(base), index: None, displacement, .. } = memory else { return None };
    Some((base, displacement))
}

/// The start of the text at `address`, if that is constant and reads as text.
pub(super) fn string_at<'a>(elf: &Elf<'a>, address: u64) -> Option<&'a [u8]> {
    elf.load_at(Address(address)).filter(|load| !load.is_writable())?;
    let bytes = elf.bytes_at(Address(address))?;
    let is_text = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let length = bytes.iter().take(LONGEST_STRING).take_while(is_text).count();
    (length == LONGEST_STRING || length >= SHORTEST_STRING && bytes.get(length) == Some(&0)).then(|| &bytes[..length])
}

pub(super) fn hash_of(text: &[u8]) -> u32 {
    xxh3_64(text) as u32
}

pub(super) fn mix(one: u32, other: u32) -> u32 {
    xxh3_64(&(u64::from(one) << 32 | u64::from(other)).to_le_bytes()) as u32
}
