//! The changes that overwrite bytes and move nothing.

use std::borrow::Cow;
use std::ops::Range;

use bolt_web_analysis::{Image, Unit};
use bolt_web_elf::{Address, Class, Elf, Place, RelocationMap};
use bolt_web_isa::{Branch, BranchKind, Environment, Flow, Isa, Target, for_machine};
use bolt_web_verify::verify_forced_branch;

use super::functions::{Functions, instructions};
use super::{Change, Overwritten, Problem, blame};
use crate::pipeline::{analyse, read_relocations};
use crate::{Error, Progress, refuse_unfit};

/// No relocation but a copy changes more bytes than a TLS descriptor.
const WIDEST_RELOCATION: u64 = 16;

/// The file with those of `changes` made that are of this kind, and the bytes that they wrote.
pub(super) fn apply<'a>(
    elf: &Elf<'a>,
    changes: &[Change<'_>],
    progress: Progress<'_>,
) -> Result<(Cow<'a, [u8]>, Overwritten), Error> {
    let is_own = |change: &Change<'_>| matches!(change, Change::SetBytes { .. } | Change::SetBranch { .. });
    if !changes.iter().any(is_own) {
        return Ok((Cow::Borrowed(elf.data), Vec::new()));
    }
    let mut file =
        File { elf, relocations: &read_relocations(elf)?, bytes: elf.data.to_vec(), overwritten: Vec::new() };
    let mut in_code = Vec::new();
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| is_own(change)) {
        match *change {
            Change::SetBytes { address, bytes } if !file.is_code(address, bytes.len()) => {
                file.write(address, bytes).map_err(blame(index))?;
            }
            _ => in_code.push((index, change)),
        }
    }
    if let Some(&(first, _)) = in_code.first() {
        refuse_unfit(elf).map_err(|error| blame(first)(format!("its instructions cannot be checked: {error}")))?;
        for_machine!(elf.header.machine.0, I => file.change_code::<I>(&in_code, progress)).ok_or(Error::Machine)??;
    }
    Ok((Cow::Owned(file.bytes), file.overwritten))
}

struct File<'a> {
    elf: &'a Elf<'a>,
    relocations: &'a RelocationMap,
    /// With the changes so far.
    bytes: Vec<u8>,
    overwritten: Overwritten,
}

impl File<'_> {
    fn is_code(&self, address: u64, size: usize) -> bool {
        let is_code =
            |address| self.elf.section_at(address).map_or(self.elf.can_call(address), |it| it.is_executable());
        [address, address.saturating_add(size.max(1) as u64 - 1)].map(Address).into_iter().any(is_code)
    }

    /// As it stands now, up to the end of its segment.
    fn at(&self, address: u64) -> &[u8] {
        let stored = self.elf.offset_of(Address(address)).zip(self.elf.bytes_at(Address(address)));
        stored.map_or(&[], |(offset, bytes)| &self.bytes[offset.0 as usize..][..bytes.len()])
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Problem> {
        let (elf, size) = (self.elf, bytes.len() as u64);
        let Some(offset) = elf.bytes_in(Address(address), size).and(elf.offset_of(Address(address))) else {
            return Err(match elf.load_at(Address(address)) {
                Some(_) => "those bytes are not all stored in the file; zeroed data, such as .bss, is not".into(),
                None => "that address is outside every segment; give an address, not a file offset".into(),
            });
        };
        let place = |address| Place::loaded(Address(address));
        for &id in self.relocations.between(place(address.saturating_sub(WIDEST_RELOCATION)), place(address + size)) {
            let entry = &self.relocations[id];
            let description = self.relocations.types.describe(entry.kind);
            let width =
                if description.class == Class::Unknown { elf.format.word_size() as u8 } else { description.width };
            if entry.offset + u64::from(width) > address {
                let kind = self.relocations.types.name(entry.kind);
                return Err(format!(
                    "the loader would overwrite it, by the {kind} at {:#x}; use point-at",
                    entry.offset
                ));
            }
        }
        self.bytes[offset.0 as usize..][..bytes.len()].copy_from_slice(bytes);
        self.overwritten.push((Address(address), bytes.to_vec()));
        Ok(())
    }

    fn change_code<I: Isa>(&mut self, changes: &[(usize, &Change<'_>)], progress: Progress<'_>) -> Result<(), Error> {
        let image = Image::new(self.elf, self.relocations)?;
        let analysis = analyse::<I>(&image, progress)?;
        let functions = Functions::new(&image, &analysis);
        for &(index, change) in changes {
            match *change {
                Change::SetBytes { address, bytes } => self.set_code::<I>(&functions, address, bytes),
                Change::SetBranch { address, taken } => {
                    let bytes = forced_branch::<I>(&functions, address, taken).map_err(blame(index))?;
                    verify_forced_branch(self.elf, address, &bytes, taken)
                        .map_err(|fault| Error::Unverified { function: None, fault })?;
                    self.set_code::<I>(&functions, address, &bytes)
                }
                _ => Ok(()),
            }
            .map_err(blame(index))?;
        }
        Ok(())
    }

    /// The new bytes must decode, end where an old instruction does, and start one wherever control comes in.
    fn set_code<I: Isa>(&mut self, functions: &Functions<'_>, address: u64, bytes: &[u8]) -> Result<(), Problem> {
        functions.refuse_retired::<I>(address)?;
        let changed = address..address.saturating_add(bytes.len() as u64);
        let mut blocks: Vec<_> = changed.clone().filter_map(|place| functions.block_holding(place)).collect();
        blocks.dedup_by_key(|&mut (unit, block)| unit.block(block).address);
        let extents = Vec::from_iter(blocks.iter().map(|&(unit, it)| unit.block(it).address..unit.block(it).end()));
        let old_ends: Vec<u64> = extents.iter().flat_map(|block| self.ends::<I>(block.start, block.end)).collect();
        self.write(address, bytes)?;
        let (Some(first), Some(last)) = (extents.first(), extents.last()) else { return Ok(()) };

        let new_ends: Vec<u64> = self.ends::<I>(first.start, changed.end).collect();
        let end = new_ends.last().copied().unwrap_or(first.start);
        if end < changed.end {
            return Err(format!("the bytes at {end:#x} would not be an instruction"));
        }
        if changed.end <= last.end && !old_ends.contains(&end) {
            let rest = old_ends.iter().find(|&&old| old >= changed.end).map_or(0, |old| old - changed.end);
            return Err(match rest {
                0 => "that would leave half an instruction: the last new one is cut short".into(),
                _ => format!("that would leave half an instruction: fill {rest} more bytes, with no-ops if need be"),
            });
        }
        let mut arrivals = blocks[1..].iter().filter(|&&(unit, block)| is_led_to(unit, block, &changed));
        match arrivals.find(|&&(unit, block)| !new_ends.contains(&unit.block(block).address)) {
            Some(&(unit, block)) => Err(format!(
                "that would leave half an instruction at {:#x}, where a jump leads",
                unit.block(block).address
            )),
            None => Ok(()),
        }
    }

    /// Where the instructions from `start` on end, up to the first that reaches `limit`.
    fn ends<I: Isa>(&self, start: u64, limit: u64) -> impl Iterator<Item = u64> {
        instructions::<I>(self.at(start), start).take_while(move |it| it.start < limit).map(|it| it.end)
    }
}

/// Whether control comes to `block` other than from the instructions that end within `changed`.
fn is_led_to(unit: &Unit, block: u32, changed: &Range<u64>) -> bool {
    let mut others = (0..unit.blocks.len() as u32).filter(|&it| !changed.contains(&(unit.block(it).end() - 1)));
    [&unit.entries, &unit.landing_pads, &unit.lookup_targets].iter().any(|blocks| blocks.contains(&block))
        || others.any(|other| unit.successors(other).any(|onward| onward.block() == Some(block)))
}

/// A jump or no-ops, of the size of the branch at `address`.
fn forced_branch<I: Isa>(functions: &Functions<'_>, address: u64, is_taken: bool) -> Result<Vec<u8>, Problem> {
    functions.refuse_retired::<I>(address)?;
    functions.instruction_at::<I>(address)?;
    let code = functions.image.code_at(address);
    let text = I::disassemble(code, address).1;
    let Some((instruction, Flow::Branch(to))) = I::decode(code, address).map(|it| (it, it.flow)) else {
        return Err(format!("the instruction there is not a conditional branch, but {text}"));
    };
    if !instruction.writes.is_empty() {
        return Err(format!("{text} also changes a register; use set-bytes"));
    }
    let mut bytes = vec![0; instruction.length.into()];
    I::write_nops(&mut bytes);
    if is_taken {
        let forms = I::branch_forms(BranchKind::Jump).iter();
        let size = forms.map(|form| usize::from(form.size)).rfind(|&size| size <= bytes.len()).unwrap_or(0);
        // The jump comes last, so that it has the branch's reach.
        let padding = bytes.len() - size;
        I::write_nops(&mut bytes[..padding]);
        let jump = Branch { kind: BranchKind::Jump, target: Target::Old(to), scratch: None };
        I::write_branch(&mut bytes[padding..], &jump, address + padding as u64, to, Environment::default());
    }
    Ok(bytes)
}
