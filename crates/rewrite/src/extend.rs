//! Adds the new segments to the file.
//!
//! ```text
//!     code       | main sections | cold sections | the pass's code |
//!     zeroes     | the pass's data |
//!     read-only  | jump tables | exception tables | .eh_frame_hdr | .eh_frame | the pass's tables |
//! ```

use bolt_web_elf::extend::{Extension, NewSection, Settled};
use bolt_web_elf::{Address, Features};
use bolt_web_isa::{NewAddress, Symbol};
use bolt_web_verify::Witness;

use crate::link::Linked;
use crate::unwind::Description;
use crate::{Error, Plan, Warning};

/// What a pass adds to the file besides the copies.
pub trait Additions: Sync {
    /// Where its code and data end, which follow the copies.
    fn end(&self) -> NewAddress;

    /// The value of a symbol in the copy with this index.
    fn symbol(&self, copy: usize, symbol: Symbol) -> u64;

    /// The FDEs of its code.
    fn frames(&self) -> Result<Vec<Description<'_>>, Error>;

    /// Appends its code and its tables to those of the copies. The tables may start at `free`.
    fn append(&mut self, code: &mut Vec<NewSection>, read_only: &mut Vec<NewSection>, free: NewAddress);

    /// Its initialised data, which comes just before the zero-filled.
    fn data(&mut self) -> Option<NewSection> {
        None
    }

    /// The start and size of its zero-filled data.
    fn zeroes(&self) -> Option<(NewAddress, u64)>;

    /// Adds its hooks, symbols and relocations, and tells the verifier of them.
    fn install(&self, plan: &Plan<'_>, out: &mut Extension<'_>, witness: &mut Witness) -> Result<(), Error>;
}

/// An output that is ready to be written.
pub(crate) struct Extended<'e> {
    pub file: Settled<'e>,
    pub witness: Witness,
    pub warnings: Vec<Warning>,
}

pub(crate) fn extend<'e>(plan: &Plan<'_>, linked: Linked<'e>) -> Result<Extended<'e>, Error> {
    let Linked { mut out, code, read_only, mut additions, mut witness, mut warnings } = linked;
    let elf = plan.image.elf;
    let has_far_returns = plan.environment.guarded && !plan.near_only && elf.asks_for_guarded_stack();
    if let Some(Features { offset, bits }) = elf.features().filter(|_| has_far_returns) {
        out.patch_file(offset, &(bits & !Features::GUARDED_STACK).to_le_bytes())?;
        warnings.push(Warning::NoGuardedStack);
    }
    out.add_code(code, plan.huge_pages)?;
    let zeroes = additions.as_ref().and_then(|additions| additions.zeroes());
    if let Some(data) = additions.as_mut().and_then(|additions| additions.data()) {
        out.add_data(data, ".bolt.bss", zeroes.map_or(0, |(_, size)| size))?;
    } else if let Some((start, size)) = zeroes {
        out.add_zeroes(".bolt.bss", Address(start.0), size)?;
    }
    out.add_read_only(read_only)?;
    if let Some(additions) = additions {
        additions.install(plan, &mut out, &mut witness)?;
    }
    out.mark_rewritten();
    if !plan.is_marked {
        out.omit_marker();
    }
    let lost = Vec::from_iter(out.lost_tables().into_iter().map(|name| name.escape_ascii().to_string()));
    warnings.extend((!lost.is_empty()).then_some(Warning::TablesRemoved(lost)));
    Ok(Extended { file: out.settle()?, witness, warnings })
}

pub(crate) fn section(name: &'static str, address: NewAddress, chunks: Vec<Vec<u8>>) -> NewSection {
    NewSection { name, address: Address(address.0), chunks }
}
