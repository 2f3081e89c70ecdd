//! What a pass is asked, in the order in which the pipeline asks it.

use std::borrow::Cow;

use bolt_web_analysis::Stay;
use bolt_web_isa::Isa;

use crate::copy::UnitCopy;
use crate::extend::Additions;
use crate::link::Layout;
use crate::{Arrangement, Error, Plan, UnitPass, UnitPlan};

/// By default every selected function is copied as it is. After a setback, all from [`Self::adjust`] on is asked again.
pub trait Pass: Sized + Sync {
    type Options;
    /// What it remembers of each copy.
    type Note: Default + Send;

    /// The pass inserts nothing, so debuggers find every register as it was. Nor does a jump look up its target: its
    /// unit stays, unless [`UnitPass::replace_transfer`] lets it go on in the original.
    const ONLY_MOVES: bool = false;

    /// A jump from outside to a label should lead to the copy, as one to an entry does.
    const ENTERS_LABELS: bool = false;

    /// The output carries a map back to the original, for those who sample it.
    const MAPS_ORIGINS: bool = false;

    /// Chooses the functions, by giving the others a reason to stay.
    fn new<I: Isa>(options: Self::Options, plan: &mut Plan<'_>) -> Result<Self, Error>;

    /// The entry jumps are placed, so it is known which units move.
    fn adjust<I: Isa>(&mut self, _plan: &mut Plan<'_>) {}

    fn arrange(&self, unit: &UnitPlan<'_>) -> Cow<'_, Arrangement> {
        Cow::Owned(Arrangement::original(unit))
    }

    /// Gives the object that says what goes into the copy of `unit`.
    fn unit<'a>(&'a self, unit: &'a UnitPlan<'a>) -> impl UnitPass<Note = Self::Note>;

    /// The indices of the copies in the order of their addresses, each with the alignment that it needs.
    fn order(&self, _plan: &Plan<'_>, copies: &[UnitCopy], _notes: &[Self::Note]) -> Vec<(usize, u64)> {
        (0..copies.len()).map(|copy| (copy, 1)).collect()
    }

    /// Whether the direct calls in the original code of `unit` should go straight to the copies.
    fn retargets(&self, _unit: &UnitPlan<'_>) -> bool {
        false
    }

    /// Every copy has its address. Gives the pass's own sections, and the values of the symbols that it has used.
    fn add<I: Isa>(
        &mut self,
        _plan: &Plan<'_>,
        _layout: &Layout,
        _notes: Vec<Self::Note>,
    ) -> Result<Option<Box<dyn Additions>>, Error> {
        Ok(None)
    }

    /// The unit with this index could not be copied. Says whether it is now arranged in another way; if not, it stays.
    fn rearrange(&mut self, _unit: usize, _reason: Stay) -> bool {
        false
    }

    /// Says whether the pass now does without whatever caused `error`.
    fn make_do(&mut self, _error: &Error) -> bool {
        false
    }
}
