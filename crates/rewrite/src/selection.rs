//! The user's choice of functions.

use bolt_web_analysis::{Analysis, Stay};

use crate::Error;

/// Given a function's address and size, says whether it is asked for. A function and its fragments move if one of them
/// is, and none is refused.
pub type Selector<'a> = &'a dyn Fn(u64, u64) -> Selection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selection {
    Unasked,
    Asked,
    Refused,
}

pub(crate) fn select(analysis: &mut Analysis, selector: Selector<'_>) -> Result<(), Error> {
    let mut is_any_asked = analysis.units.is_empty();
    for unit in &mut analysis.units {
        let selections = unit.functions.iter().map(|function| selector(function.start, function.end - function.start));
        let selection = selections.max().unwrap_or(Selection::Unasked);
        is_any_asked |= selection != Selection::Unasked;
        if selection != Selection::Asked {
            unit.stay = Some(Stay::Excluded);
        }
    }
    if is_any_asked { Ok(()) } else { Err(Error::NothingSelected) }
}
