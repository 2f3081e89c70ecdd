//! The two settings that program headers hold: the interpreter and the stack's permissions.

use object::elf::{self as abi, ProgramFlags};

use crate::extend::Extension;
use crate::extend::layout::Layout;
use crate::extend::segments::{Label, READ_ONLY, WRITABLE, segment_at};
use crate::{Address, Error, Offset, Segment};

/// The least room that an interpreter's path gets when it moves.
const INTERPRETER_ROOM: usize = 256;

#[derive(Default)]
pub(in crate::extend) struct HeaderEdits {
    /// A path that is too long for the old one's place, with its padding.
    pub interpreter: Option<Vec<u8>>,
    stack: Option<Segment>,
    pub adds_stack: bool,
}

impl HeaderEdits {
    pub fn fit_in_place(&self) -> bool {
        self.interpreter.is_none() && !self.adds_stack
    }
}

impl Extension<'_> {
    /// The path is padded with NULs, which every loader allows, so that a longer one fits later.
    pub(super) fn set_interpreter(&mut self, path: &[u8]) -> Result<(), Error> {
        let Some(old) = self.elf.segment(abi::PT_INTERP) else { return Ok(()) };
        let padded = |path: &[u8], size: usize| [path, &vec![0; size - path.len()]].concat();
        let room = self.elf.segment_bytes(old).len();
        if path.len() < room {
            return self.patch_file(old.offset, &padded(path, room));
        }
        self.header_edits.interpreter = Some(padded(path, (path.len() + 1).next_power_of_two().max(INTERPRETER_ROOM)));
        self.patch_file(old.offset, &vec![0; room])
    }

    pub(super) fn set_executable_stack(&mut self, is_executable: bool) -> Result<(), Error> {
        let elf = self.elf;
        let index = elf.segments.iter().rposition(|segment| segment.kind == abi::PT_GNU_STACK);
        let new = Segment { flags: WRITABLE, align: 16, ..segment_at(abi::PT_GNU_STACK, Address(0), Offset(0), 0) };
        let mut header = index.map_or(new, |index| elf.segments[index]);
        header.flags = ProgramFlags(header.flags.0 & !abi::PF_X.0 | if is_executable { abi::PF_X.0 } else { 0 });
        (self.header_edits.stack, self.header_edits.adds_stack) = (Some(header), index.is_none());
        let Some(index) = index else { return Ok(()) };
        let mut bytes = Vec::new();
        header.write(&mut elf.format.writer(&mut bytes));
        self.patch_file(Offset(elf.header.segments_offset.0 + (index * bytes.len()) as u64), &bytes)
    }

    /// Returns the address and size of the interpreter's path, if it moves.
    pub(in crate::extend) fn house_interpreter(&mut self) -> Result<Option<(Address, u64)>, Error> {
        let Some((path, old)) = self.header_edits.interpreter.take().zip(self.elf.segment(abi::PT_INTERP)) else {
            return Ok(None);
        };
        let section =
            self.elf.section_at(old.address).filter(|it| (it.address, it.size) == (old.address, old.file_size));
        let label = section.map_or(Label::plain(".interp", abi::SHT_PROGBITS), |old| Label::Replaces(old.index));
        let size = path.len() as u64;
        Ok(Some((self.append(READ_ONLY, label, 1, 0, path)?, size)))
    }

    pub(in crate::extend) fn store_stack(&self, layout: &mut Layout) {
        let Some(new) = self.header_edits.stack else { return };
        match layout.headers.iter_mut().rfind(|header| header.kind == abi::PT_GNU_STACK) {
            Some(old) => old.flags = new.flags,
            None => layout.headers.push(new),
        }
    }
}
