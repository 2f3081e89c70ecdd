//! Code that something else knows by its address, so that a copy would not do.

use bolt_web_elf::Address;
use bolt_web_isa::Decode;
use memchr::memmem;

use crate::image::Pointer;
use crate::rules::rseq;
use crate::{Image, Stay, runtimes};

/// Loaded tables in which a program looks up a return address or a faulting instruction, or finds code to patch.
const CODE_TABLES: [&str; 6] =
    [".llvm_stackmaps", ".llvm_faultmaps", ".kcfi_traps", "__ex_table", "__bug_table", "__jump_table"];

/// Addresses whose functions must stay, and why.
pub(crate) fn fixed_code<I: Decode>(image: &Image<'_>, stored: &[Pointer]) -> Vec<(u64, Stay)> {
    let elf = image.elf;
    let mut fixed: Vec<(u64, Stay)> = Vec::new();
    for &(start, bytes) in &image.code {
        let found = I::ABI.signal_returns.iter().flat_map(|pattern| memmem::find_iter(bytes, pattern));
        fixed.extend(found.map(|offset| (start + offset as u64, Stay::SignalReturn)));
    }
    if elf.has_text_relocations() {
        fixed.extend(image.relocations.loaded().map(|(_, entry)| (entry.offset, Stay::TextRelocation)));
    }
    for symbol in elf.symbols.iter().chain(elf.dynamic_symbols.iter()) {
        fixed.extend(runtimes::fixes(symbol.name).map(|reason| (symbol.value, reason)));
    }
    fixed.extend(elf.xray_sleds(image.relocations).iter().map(|sled| (sled.address.0, Stay::XRaySled)));
    for name in CODE_TABLES {
        fixed.extend(listed_in(image, name).into_iter().map(|address| (address, Stay::Listed(name))));
    }
    let sequences = stored.iter().filter_map(|pointer| restartable_sequence(image, pointer));
    fixed.extend(sequences.flatten().map(|address| (address, Stay::RestartableSequence)));
    fixed
}

/// The code that a table may point to, by an address or by a distance of 32 bits. Its layout need not be known.
fn listed_in(image: &Image<'_>, name: &str) -> Vec<u64> {
    let Some(table) = image.elf.section_named(name).filter(|table| table.is_allocated()) else { return Vec::new() };
    let words = image.elf.section_bytes(table).as_chunks::<4>().0.iter().zip((0..).step_by(4));
    let targets = words.flat_map(|(&word, offset)| {
        let slot = table.address.0.wrapping_add(offset);
        let whole = image.relocations.pointer_at(image.elf, Address(slot)).map(|address| address.0);
        whole.into_iter().chain([slot.wrapping_add_signed(i32::from_le_bytes(word).into())])
    });
    targets.filter(|&address| image.is_code(address)).collect()
}

/// The first instruction and the abort handler, if `pointer` is the `start_ip` of a `struct rseq_cs`.
fn restartable_sequence(image: &Image<'_>, pointer: &Pointer) -> Option<[u64; 2]> {
    let start = pointer.slot.checked_sub(8).filter(|start| start.is_multiple_of(rseq::ALIGNMENT))?;
    let word = |offset| image.elf.word_at(Address(start + offset));
    let code = [pointer.address, image.pointer_in(start + 24).filter(|&handler| image.is_code(handler))?];
    let is_function = |&address: &u64| image.frames.fdes.binary_search_by_key(&address, |fde| fde.start).is_ok();
    let points_to_function = code.iter().any(is_function);
    rseq::is_sequence(rseq::Descriptor { version_and_flags: word(0)?, length: word(16)?, points_to_function })
        .then_some(code)
}
