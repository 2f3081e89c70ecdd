//! SystemTap's static probes. Each is a `nop`, and a note that tells tracers where it is and where its arguments are:
//!
//! ```text
//! address | address of .stapsdt.base | address of a semaphore | provider\0 | name\0 | arguments\0
//! ```

use bolt_web_elf::extend::Extension;
use bolt_web_elf::{Address, Elf, Note};

use super::Translator;

pub const SECTION: &str = ".note.stapsdt";
const OWNER: &[u8] = b"stapsdt";
const NOTE_TYPE: u32 = 3;

fn probes<'a>(elf: &Elf<'a>) -> impl Iterator<Item = (Address, &'a [u8])> + use<'a> {
    let format = elf.format;
    let is_probe = |note: &Note<'_>| note.name == OWNER && note.kind.0 == NOTE_TYPE;
    elf.notes().into_iter().filter(is_probe).filter_map(move |note| {
        let mut reader = format.reader(note.contents);
        Some((Address(reader.word()?), reader.rest))
    })
}

/// The `nop`s, in order. Each must be copied, and may read any register.
pub fn static_probes(elf: &Elf<'_>) -> Vec<Address> {
    let mut addresses: Vec<Address> = probes(elf).map(|(address, _)| address).collect();
    addresses.sort_unstable();
    addresses
}

pub fn translate(translator: &Translator, extension: &mut Extension<'_>) {
    let elf = extension.elf();
    if elf.section_named(SECTION).is_none_or(|section| section.is_allocated()) {
        return;
    }
    let mut notes = Vec::new();
    for (old, rest) in probes(elf) {
        for new in translator.instances(old.0) {
            let mut writer = elf.format.writer(&mut notes);
            writer.u32(OWNER.len() as u32 + 1).u32((elf.format.word_size() + rest.len()) as u32).u32(NOTE_TYPE);
            writer.bytes.extend_from_slice(OWNER);
            writer.u8(0).word(new).bytes.extend_from_slice(rest);
            notes.resize(notes.len().next_multiple_of(4), 0);
        }
    }
    extension.unloaded().set(SECTION, notes);
}
