//! Words that the loader fills in for the runtime. Each `slot` is an aligned word of a new writable segment.

use bolt_web_elf::extend::Extension;
use bolt_web_elf::{Address, Class, Error, Place, RelocationMap, abi};

/// Has the loader store the address of the function `name` in `slot`, or 0 if no module defines it.
pub fn weak_function(
    extension: &mut Extension<'_>,
    relocations: &mut RelocationMap,
    name: &str,
    slot: Address,
) -> Result<(), Error> {
    let symbol = extension.import(name.as_bytes(), true)?;
    // RISC-V has no type of its own for a GOT slot.
    add(relocations, &[Class::GlobalData, Class::Absolute], slot, symbol, 0)
}

/// Adds `count` zeroed thread-local words to a library, and has the loader store in `slot` how far the first is from
/// the thread pointer.
pub fn thread_words(
    extension: &mut Extension<'_>,
    relocations: &mut RelocationMap,
    count: u32,
    slot: Address,
) -> Result<(), Error> {
    let offset = extension.add_tls_words(count)?;
    // Loaders go by the relocation. The flag only tells tools, so it is not worth a new tag.
    if let Some(flags) = extension.elf().dynamic_value(abi::DT_FLAGS) {
        extension.set_tag(abi::DT_FLAGS, flags | abi::DF_STATIC_TLS.0)?;
    }
    add(relocations, &[Class::TlsOffset], slot, 0, offset.cast_signed())
}

/// Adds an entry of the first of `classes` that the CPU has.
fn add(
    relocations: &mut RelocationMap,
    classes: &[Class],
    slot: Address,
    symbol: u32,
    addend: i64,
) -> Result<(), Error> {
    let kind = classes.iter().find_map(|&class| relocations.types.of_class(class));
    let kind = kind.ok_or_else(|| Error::Refused("the needed type of relocation is not known for this CPU".into()))?;
    relocations.add(Place::loaded(slot), kind, symbol, addend).map(drop)
}
