//! What a rewrite decides. The analysis only says what the file holds, and nothing changes it afterwards.

use bolt_web_analysis::{Analysis, Entry, Image, Stay, Unit};
use bolt_web_elf::extend::{Extension, HUGE_PAGE};
use bolt_web_isa::{Abi, Distances, Environment, Isa, NewAddress, Registers, Target};

use crate::entries::{self, EntryJump};
use crate::{Error, debug};

/// A first guess at how much larger the copies are than the original code.
const GROWTH: u64 = 6;
/// On AArch64, a distance that only the longest direct branches reach.
const NEAR: i64 = 1 << 26;

/// Given a function's address and size, says whether it is asked for. A function and its fragments move if one of them
/// is, and none is refused.
pub type Selector<'a> = &'a dyn Fn(u64, u64) -> Selection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selection {
    Unasked,
    Asked,
    Refused,
}

pub struct Plan<'a> {
    pub image: &'a Image<'a>,
    pub analysis: &'a Analysis,
    /// One for each of the analysis's.
    pub units: Vec<UnitPlan<'a>>,
    /// In address order.
    pub entry_jumps: Vec<EntryJump>,
    pub environment: Environment,
    /// As [`crate::Pass::ONLY_MOVES`].
    pub only_moves: bool,
    /// A guess at the size of the new code, by which branches get their form. One that is too small costs an attempt.
    pub expected_size: u64,
    /// The main sections of the copies start on a huge page, and are padded to fill their last.
    pub huge_pages: bool,
    pub page_size: u64,
    /// A file that asks for both BTI and a guarded stack can have no far branch: `br` would need a branch mark at its
    /// target, and `ret` a call. If near ones do not reach, this is cleared, and the output does without that stack.
    pub near_only: bool,
    /// There is debug information to translate.
    pub(crate) has_debug_info: bool,
    /// The output says that it was rewritten, and so cannot be rewritten again.
    pub is_marked: bool,
    free_address: NewAddress,
}

/// A unit, with what is decided for it.
#[derive(derive_more::Deref)]
pub struct UnitPlan<'a> {
    #[deref(forward)]
    unit: &'a Unit,
    pub index: usize,
    /// Why it is not copied: the analysis's reason, or a later one.
    pub stay: Option<Stay>,
    /// Its entry jump may be taken out while the program runs, so even copies call it by its old address.
    pub is_switched: bool,
    /// Its code holds a SystemTap probe.
    pub has_static_probe: bool,
    /// Registers that added code must preserve even where no instruction reads them.
    pinned: Registers,
}

impl UnitPlan<'_> {
    pub fn moves(&self) -> bool {
        self.stay.is_none()
    }

    /// The registers and flags that added code may overwrite where `live` are live.
    pub fn dead(&self, live: Registers, abi: &Abi) -> Registers {
        self.unit.dead(live | self.pinned, abi)
    }
}

pub(crate) fn expected_size(units: &[UnitPlan<'_>]) -> u64 {
    let moving = units.iter().filter(|unit| unit.moves()).flat_map(|unit| &unit.functions);
    GROWTH * moving.map(|function| function.end - function.start).sum::<u64>() + (64 << 10)
}

impl<'a> Plan<'a> {
    /// Plans to move every unit that can move and that `select` asks for.
    pub(crate) fn new(
        image: &'a Image<'a>,
        analysis: &'a Analysis,
        abi: &Abi,
        select: Selector<'_>,
        only_moves: bool,
    ) -> Result<Self, Error> {
        let (probes, mut is_any_asked) = (debug::static_probes(image.elf), analysis.units.is_empty());
        let units = analysis.units.iter().enumerate().map(|(index, unit)| {
            let selections =
                unit.functions.iter().map(|function| select(function.start, function.end - function.start));
            let selection = selections.max().unwrap_or(Selection::Unasked);
            is_any_asked |= selection != Selection::Unasked;
            let stay = if selection == Selection::Asked { unit.stay } else { Some(Stay::Excluded) };
            let has_static_probe = unit.functions.iter().any(|function| {
                let first = probes.partition_point(|probe| probe.0 < function.start);
                probes.get(first).is_some_and(|probe| probe.0 < function.end)
            });
            // A tracer reads a static probe's arguments from registers that no instruction may read again.
            let pinned = if has_static_probe && !only_moves { abi.usable } else { Registers::NONE };
            UnitPlan { unit, index, stay, is_switched: false, has_static_probe, pinned }
        });
        let units: Vec<UnitPlan<'a>> = units.collect();
        if !is_any_asked {
            return Err(Error::NothingSelected);
        }
        let (guarded, file) = (image.elf.asks_for_branch_marks(), Extension::new(image.elf)?);
        Ok(Self {
            image,
            analysis,
            entry_jumps: Vec::new(),
            environment: Environment { guarded, fixed_address: image.fixed_address, ..Environment::default() },
            only_moves,
            expected_size: expected_size(&units),
            units,
            huge_pages: false,
            has_debug_info: false,
            is_marked: true,
            near_only: guarded && image.elf.asks_for_guarded_stack(),
            page_size: file.page_size(),
            free_address: NewAddress(file.free_address().0),
        })
    }

    /// Plans a jump for every entry of the units that move. A unit that has no room for one stays.
    pub(crate) fn place_entry_jumps<I: Isa>(&mut self) {
        self.entry_jumps = loop {
            match entries::place::<I>(self) {
                Ok(jumps) => break jumps,
                Err(stuck) => stuck.into_iter().for_each(|(unit, reason)| self.units[unit].stay = Some(reason)),
            }
        };
    }

    /// Where the new code starts.
    pub(crate) fn start(&self) -> NewAddress {
        self.free_address.aligned(if self.huge_pages { HUGE_PAGE } else { 1 })
    }

    pub(crate) fn distances(&self) -> Distances {
        let (start, code) = (self.start().0, self.image.elf.loads().filter(|load| load.is_executable()));
        let to_old = start - code.map(|load| load.address.0).min().unwrap_or(start) + self.expected_size;
        let limit = |distance: u64| distance.min(if self.near_only { NEAR } else { i64::MAX } as u64) as i64;
        Distances { to_old: limit(to_old), to_new: limit(self.expected_size) }
    }

    /// Says whether longer branches could still help.
    pub(crate) fn expect_more_code(&mut self) -> bool {
        let Distances { to_old, to_new } = self.distances();
        if self.near_only && to_new == NEAR {
            self.near_only = false;
            return true;
        }
        let may_help = to_new < 1 << 30 && to_old - to_new < 1 << 31;
        self.expected_size *= if may_help { 8 } else { 1 };
        may_help
    }

    pub fn moving(&self) -> impl Iterator<Item = &UnitPlan<'a>> {
        self.units.iter().filter(|unit| unit.moves())
    }

    /// Whether the copy of `unit` remembers which original instruction each byte stands for.
    pub(crate) fn keeps_spans(&self, unit: &UnitPlan<'_>) -> bool {
        self.has_debug_info || unit.has_static_probe
    }

    pub fn unit_of(&self, entry: &Entry) -> &UnitPlan<'a> {
        &self.units[entry.unit as usize]
    }

    pub fn entry_jump(&self, address: u64) -> Option<&EntryJump> {
        self.entry_jumps.binary_search_by_key(&address, |jump| jump.address).ok().map(|index| &self.entry_jumps[index])
    }

    /// Whether a jump from outside to one of the unit's labels might run its original code.
    pub(crate) fn has_open_labels(&self, unit: &Unit) -> bool {
        unit.hides_labels || unit.labels.iter().any(|label| self.entry_jump(unit.block(label.block).address).is_none())
    }

    /// Where a direct call or jump to `address` goes now.
    pub fn target_of(&self, address: u64) -> Target {
        match self.analysis.entry_at(address).map(|entry| self.unit_of(entry)) {
            Some(unit) if unit.moves() && !unit.is_switched => Target::Copy(address),
            _ => Target::Old(address),
        }
    }
}
