//! Follows control from one anchor to the next.
//!
//! A walk has a place in the copy, and the place that the original would have got to. Added code moves only the first,
//! and both ways of its branches are followed. A call or an indirect jump that is not the runtime's must be the one
//! that the original is about to make, and moves both. A path ends at an anchor, which must stand for the original's
//! place, or leaves the unit.
//!
//! ```text
//!     old  1130  jne 1150        new  9000  je   9010         the opposite: 9010 is 1132, and 9002 is 1150
//!          1132  ...                  9002  incq %gs:count    added
//!                                     900b  jmp  9040         9040 must be the anchor for 1150
//! ```

use std::marker::PhantomData;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::guard::{Guard, Transfer};
use super::listing::{Listing, Node, Role};
use crate::Problem;
use crate::cpu::{Cpu, Effect, Flow, Located, Operand};
use crate::entries::Entries;
use crate::files::Files;
use crate::idle;
use crate::witness::{Dispatch, Meaning, Table};

pub struct Walk<'a, C> {
    pub(super) files: &'a Files<'a>,
    entries: &'a Entries,
    pub(super) listing: &'a Listing,
    pub(super) dispatches: &'a [Dispatch],
    runtime: Range<u64>,
    pub(super) paths: &'a mut Paths,
    /// Set while paths are watched for what they learn of its target.
    watched: Option<Transfer>,
    cpu: PhantomData<C>,
}

#[derive(Default)]
pub struct Paths {
    /// The branches of added code that this walk has passed. Each is still to be taken until `taken` counts it.
    forks: Vec<(usize, State)>,
    /// The same, to look up.
    passed: FxHashSet<(usize, State)>,
    /// The jumps through tables that it has come to, each with its depth.
    pub(super) table_jumps: Vec<(u64, i16)>,
    /// The unit's tables that have been checked.
    pub(super) tables: FxHashSet<(Table, u32, Meaning, i16)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct State {
    /// Where the original has got to.
    old: u64,
    depth: i16,
    /// The last thing that the original did was a call or a trap, so it may never get there.
    may_not_return: bool,
    /// It came there past a branch mark, which the copy lacks.
    lacks_mark: bool,
    guard: Guard,
}

/// Where a walk begins.
#[derive(Clone, Copy)]
enum Start {
    /// By running this anchor, whose original has not run yet.
    Before(usize),
    /// By running this anchor, which stands for a jump.
    Jumping(usize),
    /// By going to this address, most likely that of the given node.
    At(u64, usize),
}

impl<'a, C: Cpu> Walk<'a, C> {
    pub fn new(
        files: &'a Files<'a>,
        entries: &'a Entries,
        listing: &'a Listing,
        dispatches: &'a [Dispatch],
        runtime: Range<u64>,
        paths: &'a mut Paths,
    ) -> Self {
        paths.tables.clear();
        paths.table_jumps.clear();
        Self { files, entries, listing, dispatches, runtime, paths, watched: None, cpu: PhantomData }
    }

    /// Checks all that follows a node, if it is an anchor.
    #[inline]
    pub fn check_ways_out(&mut self, index: usize) -> Result<(), Problem> {
        let node = &self.listing.nodes[index];
        let (size, flow) = match (node.role, node.instruction.flow()) {
            (Role::Added, _) | (Role::Copied, Flow::IndirectJump) => return Ok(()),
            (Role::StandIn, _) => return self.check_stand_in(index),
            (Role::Copied, flow) => (node.size, flow),
            (Role::Restated, _) => (node.instruction.length().into(), Flow::Next),
        };
        let may_not_return = matches!(flow, Flow::Trap | Flow::IndirectCall);
        let state = State { old: node.origin + u64::from(size), may_not_return, ..State::default() };
        self.walk_on(index, state)
    }

    /// Checks that coming into this unit at `new` is like coming to `old`.
    pub fn check_way_in(&mut self, new: u64, old: u64, depth: i16) -> Result<(), Problem> {
        self.enter(new, State { old, depth, ..State::default() })
    }

    /// Checks that an indirect branch to `new` is like one to `old`. It may need a branch mark, or never be taken.
    pub fn check_landing(&mut self, new: u64, old: u64, depth: i16) -> Result<(), Problem> {
        let lacks_mark = self.lacks_mark(new, old);
        self.enter(new, State { old, depth, lacks_mark, may_not_return: true, ..State::default() })
    }

    fn enter(&mut self, new: u64, state: State) -> Result<(), Problem> {
        let node = self.listing.find(new).ok_or(Problem::Destination)?;
        self.walk(Start::At(new, node), state)
    }

    fn lacks_mark(&self, new: u64, old: u64) -> bool {
        let needed = C::branch_mark(self.files.old.code(old));
        needed != 0 && needed & !C::branch_mark(self.files.new.code(new)) != 0
    }

    fn check_stand_in(&mut self, index: usize) -> Result<(), Problem> {
        let node = &self.listing.nodes[index];
        let (old, new) = (self.files.old.decode::<C>(node.origin).ok_or(Problem::Undecodable)?, node.instruction);
        let at = |old| State { old, ..State::default() };
        match old.flow() {
            Flow::Branch => {
                let (taken, passed) = match () {
                    () if new.flow() != Flow::Branch => return Err(Problem::Condition),
                    () if new.detail() == old.detail() => (old.target, old.end(node.origin)),
                    () if Some(new.detail()) == C::opposite(old.detail()) => (old.end(node.origin), old.target),
                    () => return Err(Problem::Condition),
                };
                self.walk(Start::At(new.target, index), at(taken))?;
                self.walk(Start::At(node.end(), index + 1), at(passed))
            }
            Flow::Jump => self.walk(Start::Jumping(index), at(old.target)),
            _ => match self.case_at(node.address) {
                Some((dispatch, case, _)) if dispatch.code.start == node.address => self.check_case(index, case),
                Some((.., target)) => self.walk(Start::Jumping(index), at(target)),
                None => self.walk(Start::Before(index), at(node.origin)).and_then(|()| self.check_tables()),
            },
        }
    }

    /// Checks the comparison of a table's index with `case`, at the node `index`, and the branch that follows.
    fn check_case(&mut self, index: usize, case: u64) -> Result<(), Problem> {
        let [test, branch, ..] = &self.listing.nodes[index..] else { return Err(Problem::Table) };
        let effect = C::effect(self.code_of(test));
        let is_compared = matches!(effect, Effect::Compare(Operand::Register(_), Operand::Number(it)) if it == case);
        let leaves_unless_equal =
            branch.instruction.flow() == Flow::Branch && C::opposite(branch.instruction.detail()) == C::EQUAL;
        Problem::Table
            .unless(is_compared && leaves_unless_equal && self.case_at(branch.instruction.target).is_none())?;
        branch.depth.set(0);
        let state = State { old: test.origin, ..State::default() };
        self.walk(Start::At(branch.instruction.target, index), state)?;
        self.walk_on(index + 1, state)
    }

    /// Walks on from the end of a node.
    #[inline]
    fn walk_on(&mut self, index: usize, state: State) -> Result<(), Problem> {
        let node = &self.listing.nodes[index];
        let start = Start::At(node.end(), index + 1);
        self.walk(start, state).or_else(|problem| {
            let (.., target) = self.case_at(node.address).ok_or(problem)?;
            self.walk(start, State { old: target, ..state })
        })
    }

    /// Tracking what added code learns of an indirect target is slow and seldom needed, so only a failed walk is
    /// repeated with it.
    #[inline]
    fn walk(&mut self, start: Start, state: State) -> Result<(), Problem> {
        if let Start::At(address, index) = start
            && let Some(next) = self.listing.nodes.get(index).filter(|next| next.address == address)
            && (next.origin, 0, false) == (state.old, state.depth, state.lacks_mark)
            && next.role != Role::Added
        {
            return Ok(());
        }
        self.follow_paths(start, state).or_else(|problem| {
            self.watched = Some(Transfer::at::<C>(self.files, state.old).ok_or(problem)?);
            let outcome = self.follow_paths(start, state);
            self.watched = None;
            outcome
        })
    }

    fn follow_paths(&mut self, start: Start, state: State) -> Result<(), Problem> {
        if !self.paths.forks.is_empty() {
            self.paths.passed.clear();
            // Clearing takes time for the set's capacity, which one long walk would leave large.
            self.paths.passed.shrink_to(16);
            self.paths.forks.clear();
        }
        let (first, idle_at) = match start {
            Start::Before(index) => (Some(index), Some((index, state.old))),
            Start::Jumping(index) => (Some(index), None),
            Start::At(address, likely) => (self.go_to(address, likely, &state, None)?, None),
        };
        let Some(first) = first else { return Ok(()) };
        let mut has_ended = self.follow(first, state, idle_at)?;
        let mut taken = 0;
        while let Some(&(index, state)) = self.paths.forks.get(taken) {
            let branch = self.listing.nodes[index].instruction;
            let state = State { guard: state.guard.given::<C>(Some(branch.detail())), ..state };
            has_ended |= match self.go_to(branch.target, index, &state, idle_at)? {
                Some(next) => self.follow(next, state, idle_at)?,
                None => true,
            };
            taken += 1;
        }
        Problem::Destination.unless(has_ended)
    }

    /// Runs the node at `index` and those after it. Says whether the path ended, rather than joining another.
    ///
    /// `idle_at` is the anchor where the walk began and its original's address, if the original has done nothing
    /// since. A path that returns to both is then a loop with no effect.
    #[inline]
    fn follow(&mut self, mut index: usize, mut state: State, idle_at: Option<(usize, u64)>) -> Result<bool, Problem> {
        let mut steps_since_fork = 0;
        loop {
            // A circle with a fork in it ends at that fork. One without takes more steps than there are nodes.
            steps_since_fork += 1;
            Problem::Destination.unless(steps_since_fork <= self.listing.nodes.len())?;
            let node = &self.listing.nodes[index];
            Problem::Stack.unless([Node::UNREACHED, state.depth].contains(&node.depth.replace(state.depth)))?;
            let (instruction, mut next) = (node.instruction, node.end());
            match instruction.flow() {
                Flow::Next | Flow::Idle | Flow::Relative => {
                    if let Some(transfer) = self.watched {
                        let effect = C::effect(self.code_of(node));
                        state.guard.note(effect, transfer, state.depth, self.files.has_fixed_address());
                    }
                    state.depth = state.depth.wrapping_add(instruction.growth());
                }
                Flow::Jump if self.entries.diversions.contains_key(&next) => {
                    Problem::Destination.unless(self.entries.diversions[&next] == instruction.target)?;
                    Problem::Stack.unless(state.depth == 0)?;
                }
                Flow::Jump => next = instruction.target,
                Flow::Branch if !self.paths.passed.insert((index, state)) => return Ok(false),
                Flow::Branch => {
                    self.paths.forks.push((index, state));
                    steps_since_fork = 0;
                    state.guard = state.guard.given::<C>(C::opposite(instruction.detail()));
                }
                Flow::Call if self.runtime.contains(&instruction.target) => {}
                Flow::Call | Flow::IndirectCall => state = self.call(node, &state)?,
                Flow::IndirectJump => return self.jump_indirectly(node, &state).map(|()| true),
                Flow::Trap => return Err(Problem::Destination),
            }
            match self.go_to(next, index + 1, &state, idle_at)? {
                Some(next) => index = next,
                None => return Ok(true),
            }
        }
    }

    /// Gives the node at `address` if it is added code. Otherwise the path ends there, and this checks that it may.
    #[inline]
    fn go_to(
        &self,
        address: u64,
        likely: usize,
        state: &State,
        idle_at: Option<(usize, u64)>,
    ) -> Result<Option<usize>, Problem> {
        let nodes = &self.listing.nodes;
        let is_likely = nodes.get(likely).is_some_and(|node| node.address == address);
        let index = if is_likely { Some(likely) } else { self.listing.find(address) };
        if index.is_some_and(|index| nodes[index].role == Role::Added) {
            return Ok(index);
        }
        Problem::Stack.unless(state.depth == 0)?;
        let arrive = |old: u64| match index {
            Some(index) => {
                Problem::Destination.unless(idle_at != Some((index, old)) && self.is_next(&nodes[index], old))
            }
            None => self.entries.check_exit::<C>(self.files, old, address, !state.may_not_return),
        };
        arrive(state.old).or_else(|problem| arrive(self.known_target(state, false).ok_or(problem)?))?;
        Problem::BranchMark.unless(!state.lacks_mark || index.is_none()).map(|()| None)
    }

    /// Whether `anchor` is what the original does next at `old`.
    #[inline]
    fn is_next(&self, anchor: &Node, old: u64) -> bool {
        // The code that reads a clone leaves out what worked the target out from the original table.
        let is_skipped_to =
            |dispatch: &Dispatch| dispatch.load <= old && (old..=dispatch.jump).contains(&anchor.origin);
        anchor.origin == old
            || idle::leads_to::<C>(self.files, old, anchor.origin)
            || self.dispatches_at(anchor.address).first().is_some_and(is_skipped_to)
    }

    /// Matches a call with the original's, and gives the state once it has returned.
    fn call(&self, node: &Node, state: &State) -> Result<State, Problem> {
        Problem::Stack.unless(state.depth == 0)?;
        let (old, new) = (self.files.old.decode::<C>(state.old).ok_or(Problem::Transfer)?, node.instruction);
        let is_call = matches!(old.flow(), Flow::Call | Flow::IndirectCall);
        Problem::Transfer.unless(is_call && node.origin == state.old && old.detail() == new.detail())?;
        if new.flow() == Flow::IndirectCall {
            self.match_operand(node, state, true)?;
        } else {
            let callee = self.known_target(state, true).or((old.flow() == Flow::Call).then_some(old.target));
            let reached = self.entries.check_exit::<C>(self.files, callee.ok_or(Problem::Transfer)?, new.target, true);
            reached.map_err(|problem| problem.or_if_astray(Problem::Transfer))?;
        }
        // A function that returns twice comes back by an indirect jump.
        let old = old.end(state.old);
        Ok(State { old, may_not_return: true, lacks_mark: self.lacks_mark(node.end(), old), ..State::default() })
    }

    fn jump_indirectly(&mut self, node: &Node, state: &State) -> Result<(), Problem> {
        let Some(dispatch) = self.dispatches_at(node.address).first() else {
            Problem::Stack.unless(state.depth == 0)?;
            return self.match_operand(node, state, false);
        };
        self.paths.table_jumps.push((node.address, state.depth));
        // A lookup leads to branch marks of its own.
        let is_unchecked = C::is_unchecked(self.files.old.code(dispatch.jump));
        let needs_marks = is_unchecked && !C::is_unchecked(self.code_of(node).bytes);
        Problem::BranchMark.unless(!needs_marks || matches!(dispatch.meaning, Meaning::Lookup { .. }))?;
        Problem::Table.unless(state.old == dispatch.jump)
    }

    fn match_operand(&self, node: &Node, state: &State, is_call: bool) -> Result<(), Problem> {
        let code = self.code_of(node);
        let (transfer, operand) =
            Transfer::at::<C>(self.files, state.old).zip(C::operand(code)).ok_or(Problem::Transfer)?;
        Problem::Transfer.unless(
            transfer.is_call == is_call && !transfer.needs_stub && state.guard.is_target(operand, transfer, 0),
        )?;
        Problem::BranchMark.unless(!transfer.is_unchecked || C::is_unchecked(code.bytes))
    }

    fn known_target(&self, state: &State, is_call: bool) -> Option<u64> {
        state.guard.known.filter(|_| self.watched.is_some_and(|transfer| transfer.is_call == is_call))
    }

    pub(super) fn code_of(&self, node: &Node) -> Located<'a> {
        Located { address: node.address, bytes: &self.files.new.code(node.address)[..node.size as usize] }
    }
}
