//! Words that the loader fills in for the runtime. Each `slot` is an aligned word of a new writable segment.

use bolt_web_elf::extend::Extension;
use bolt_web_elf::{Address, Class, Error, Place, RelocationMap};

/// Has the loader store the address of the symbol `name` in `slot`, or 0 if no module defines it.
pub fn weak_symbol(
    extension: &mut Extension<'_>,
    relocations: &mut RelocationMap,
    name: &str,
    slot: Address,
) -> Result<(), Error> {
    let symbol = extension.import(name.as_bytes(), true)?;
    // RISC-V has no type of its own for a GOT slot.
    let kind = [Class::GlobalData, Class::Absolute].into_iter().find_map(|class| relocations.types.of_class(class));
    let kind = kind.ok_or_else(|| Error::Refused("the needed type of relocation is not known for this CPU".into()))?;
    relocations.add(Place::loaded(slot), kind, symbol, 0).map(drop)
}
