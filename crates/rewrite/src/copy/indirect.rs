//! Indirect calls and jumps.
//!
//! A call or tail call needs no help to arrive: it goes to the old entry, and from there to the copy. A jump within the
//! unit would land in the original body, so its table is cloned or, failing that, its target is looked up.

use bolt_web_analysis::{Block, IndirectJump, Onward, Stay, Table};
use bolt_web_isa::{
    Code, EntryFormat, Flow, Free, Isa, Label, LookupRange, Original, Registers, Section, TableLoad, Target,
};
use rustc_hash::FxHashMap;

use super::{Copier, Edge, EdgeKind, UnitPass};
use crate::witness::TableReader;

/// Targets further apart than this, as in a function and its cold part, go in separate ranges of a lookup table.
const WIDEST_HOLE: u64 = 1 << 14;

/// `Target::Table` holds an index into a unit's list of these.
#[derive(Clone, PartialEq, Eq)]
pub struct NewTable {
    pub format: EntryFormat,
    /// An absent entry is written as 0.
    pub entries: Vec<Option<Label>>,
}

/// A table that lookups share.
pub(super) struct Lookup {
    ranges: Vec<LookupRange>,
    free: Free,
}

impl<'a, I: Isa, P: UnitPass> Copier<'a, I, P> {
    /// The table that a block jumps through.
    pub(crate) fn table_of(&self, block: u32) -> Option<&'a Table> {
        let jump = self.unit.jump_of(block).filter(|_| self.unit.block(block).flow == Flow::IndirectJump);
        if let Some(IndirectJump::Table(table)) = jump { Some(table) } else { None }
    }

    pub(super) fn indirect_jump(&mut self, index: u32) -> Result<(), Stay> {
        let block = self.unit.block(index);
        let last = self.last_of(block);
        let jump = self.unit.jump_of(index).expect("every indirect jump is resolved");
        match jump {
            IndirectJump::Table(table) if self.clone_table(index, table) => return Ok(()),
            IndirectJump::Table(_) | IndirectJump::Lookup if self.plan.only_moves => {
                return Err(Stay::UnknownTargets(last.address));
            }
            IndirectJump::Table(table) => {
                self.copy_range(index, table.load, last.address);
                self.code.instead_of(last.address, block.last_size);
                self.look_up(last, Some(table));
            }
            IndirectJump::Lookup => self.look_up(last, None),
            IndirectJump::Tail => {}
        }
        if !matches!(jump, IndirectJump::Tail) {
            self.doubt_labels(index, block.live_at_exit);
        }
        P::transfer_indirectly(self, block);
        Ok(())
    }

    /// Says whether that could be done. If not, it has written nothing.
    fn clone_table(&mut self, index: u32, table: &Table) -> bool {
        self.stand_in_for_load(self.unit.block(index), table);
        self.read_clone(index, table)
    }

    pub(crate) fn stand_in_for_load(&mut self, block: &Block, table: &Table) {
        self.code.instead_of(table.load, if table.load == block.last_instruction() { block.last_size } else { 1 });
    }

    pub(crate) fn copy_bystanders(&mut self, index: u32, table: &Table) {
        for &(address, length) in &table.bystanders {
            self.copy_range(index, address, address + u64::from(length));
        }
    }

    fn table_load(&self, index: u32, table: &Table, miss: Option<Label>) -> TableLoad {
        let (unit, block) = (self.unit, self.unit.block(index));
        let live_before = table.effect.live_before(block.live_at_exit);
        let live_after = |onward: &Onward| onward.block().map_or(block.live_at_exit, |target| unit.block(target).live);
        let live_after = table.targets.iter().map(live_after).fold(Registers::NONE, |all, live| all | live);
        let spare = (table.entry_registers & !unit.unwind_registers | unit.dead(live_after, &I::ABI) & I::ABI.usable)
            & !table.busy;
        TableLoad {
            index: table.index,
            entries: table.targets.len() as u32,
            is_jump: table.load == block.last_instruction(),
            clone: Target::Table(self.contents.tables.len() as u32),
            miss,
            free: self.free(live_before),
            spare,
        }
    }

    /// Whether [`Self::read_clone`] would succeed.
    pub(crate) fn can_clone(&self, index: u32, table: &Table) -> bool {
        let mut trial = Code::new(self.code.environment);
        trial.add_part(Section::Main);
        let miss = (!table.is_bounded).then(|| trial.label());
        I::read_table(&mut trial, &self.table_load(index, table, miss)).is_some()
    }

    /// Writes all from the table's load to its jump. Says whether that could be done. If not, it has written nothing.
    pub(crate) fn read_clone(&mut self, index: u32, table: &Table) -> bool {
        let miss = (!table.is_bounded).then(|| self.code.label());
        let (block, load) = (self.unit.block(index), self.table_load(index, table, miss));
        let start = self.code.here();
        let Some(read) = I::read_table(self.code, &load) else { return false };
        self.copy_bystanders(index, table);
        self.code.instead_of(block.last_instruction(), block.last_size);
        let last = self.last_of(block);
        I::jump_to_entry(self.code, last, &load, read);
        let reader = TableReader::of_clone(start..self.code.here(), last.address, table, load.clone);
        self.contents.table_readers.push(reader);

        if let Some(miss) = load.miss {
            self.stub(index, table.load, |copier| {
                copier.code.bind(miss);
                let live = table.effect.live_before(block.live_at_exit);
                copier.offer(Edge { kind: EdgeKind::Escape, source: Some(index), to: None, block: None, live });
                copier.copy_range(index, table.load, last.address);
                copier.code.before(last.address);
                I::relocate(copier.code, last);
            });
        }
        let mut labels: FxHashMap<Onward, Label> = FxHashMap::default();
        let entries = table.targets.iter().map(|&onward| {
            Some(*labels.entry(onward).or_insert_with(|| {
                let route = self.route(index, EdgeKind::Table, onward);
                match route.target {
                    Target::Label(label) if !self.has_probe(&route) && route.is_local() => {
                        self.probe(&route);
                        label
                    }
                    _ => self.edge_stub(&route, true),
                }
            }))
        });
        let entries = entries.collect();
        self.contents.tables.push(NewTable { format: read.format, entries });
        true
    }

    /// Looks among the targets of `table`, or else among the unit's. All jumps with the same targets share a table.
    fn look_up(&mut self, jump: Original<'_>, table: Option<&Table>) {
        let key = table.map(|table| (table.address, table.targets.len()));
        let lookup = self.lookups.remove(&key).unwrap_or_else(|| self.new_lookup(table));
        let start = self.code.here();
        P::look_up(self, jump, &lookup.ranges, lookup.free);
        let (end, step) = (self.code.here(), I::ABI.instruction_alignment);
        let readers = lookup.ranges.iter().map(|range| TableReader::of_lookup(start..end, jump.address, range, step));
        self.contents.table_readers.extend(readers);
        self.lookups.insert(key, lookup);
    }

    fn new_lookup(&mut self, table: Option<&Table>) -> Lookup {
        let unit = self.unit;
        let free =
            self.free(unit.jumps.iter().fold(Registers::NONE, |live, jump| live | unit.block(jump.0).live_at_exit));
        let mut targets = match table {
            Some(table) => table.targets.iter().filter_map(|onward| onward.block()).collect(),
            None => unit.lookup_targets.clone(),
        };
        targets.sort_unstable();
        targets.dedup();
        // A jump to a function's start misses, and so arrives at the old entry like any tail call.
        targets
            .retain(|&target| !unit.functions.iter().any(|it| !it.fragment && it.start == unit.block(target).address));
        let ranges = self.lookup_table(&targets, |copier, target| {
            let block = unit.block(target);
            copier.stub(target, block.address, |copier| {
                I::arrive(copier.code, free);
                copier.probe_arrival(EdgeKind::Arrival, target);
                copier.jump_to_block(target);
            })
        });
        Lookup { ranges, free }
    }

    /// `targets` are in order, and `stub` writes the code for each.
    fn lookup_table(&mut self, targets: &[u32], mut stub: impl FnMut(&mut Self, u32) -> Label) -> Vec<LookupRange> {
        let unit = self.unit;
        let (address, step) = (|block: u32| unit.block(block).address, u64::from(I::ABI.instruction_alignment));
        let ranges = targets.chunk_by(|&one, &next| address(next) - address(one) <= WIDEST_HOLE).map(|targets| {
            let start = address(targets[0]);
            let length = address(targets[targets.len() - 1]) + step - start;
            let mut entries = vec![None; (length / step) as usize];
            targets
                .iter()
                .for_each(|&target| entries[((address(target) - start) / step) as usize] = Some(stub(self, target)));
            let table = Target::Table(self.contents.tables.len() as u32);
            self.contents.tables.push(NewTable { format: EntryFormat::Relative(table), entries });
            LookupRange { start, length: length as u32, table }
        });
        ranges.collect()
    }
}
