//! How much of a label may be overwritten, so that a jump there from outside the unit is counted.
//!
//! Whoever gets a label's address can jump to it: PHP's generated code ends by going to the next handler of its
//! interpreter (`label_from_generated_code.c`). Left alone, that would run the original body, uncounted.
//!
//! But the address may also be read from. Gforth and JamVM make their generated code by copying the handlers, and
//! would copy our jump (`x86_label_copied.c`). So in a unit that can jump to such code, we overwrite only what no copy
//! could run. Where a label is left as it is, the counts are marked unknown once control has been outside.

/// A label's block, from after any branch mark.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Handler {
    pub size: u32,
    /// The size of its first instruction, if that works only at its own address.
    pub fixed_head: Option<u8>,
    /// It ends in a direct call of a known function, which neither a copy nor data would.
    pub calls_function: bool,
    /// Data holds its address. What only an instruction points to may be a table that happens to decode.
    pub is_stored: bool,
    /// The unit has a jump that could lead to generated code.
    pub unit_has_lookups: bool,
    /// The unit works out labels that the file holds nowhere, so any instruction may be one.
    pub unit_hides_labels: bool,
}

pub(crate) fn room(it: Handler) -> u32 {
    if !it.unit_hides_labels && (it.calls_function || !it.unit_has_lookups) {
        it.size
    } else {
        it.fixed_head.filter(|_| it.is_stored).map_or(0, u32::from)
    }
}
