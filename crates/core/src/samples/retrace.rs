//! Turns the branch records of an optimised file into those that its original would have given.
//!
//! The two run the same instructions, but a branch that the one takes the other may not, and each has jumps that the other
//! lacks. The map tells where in the original control was before and after each step of the optimised file. Which way it
//! went between the two is then read off the original's code.

use bolt_web_isa::Flow;
use bolt_web_profile::Origins;

use crate::ProgramCode;

/// How many instructions the optimiser may have left out in a row: padding, jumps, and the reading of a table.
const MOST_LEFT_OUT: usize = 32;

/// In the original's addresses.
#[derive(Default)]
pub(super) struct Records {
    /// Taken branches: from, to and count. An end in another module is `None`.
    pub branches: Vec<(Option<u64>, Option<u64>, u64)>,
    /// What ran straight: the first and last instructions, and the count.
    pub stretches: Vec<(u64, u64, u64)>,
}

impl Records {
    /// The optimised file ran straight from `first` to `last`, which are its own addresses.
    pub fn retrace_stretch(
        &mut self,
        origins: &Origins,
        (first, last): (u64, u64),
        count: u64,
        code: &ProgramCode<'_>,
    ) {
        let mut before = None;
        for (first, last_byte) in origins.pieces(first, last) {
            let Some((last, _)) = code.walk(first).take_while(|&(at, _)| at <= last_byte).last() else { return };
            before.into_iter().for_each(|before| self.retrace_step(before, first, count, code));
            self.stretches.push((first, last, count));
            before = Some(last);
        }
    }

    /// After the code for the original's instruction at `from`, that for the one at `to` ran.
    pub fn retrace_step(&mut self, from: u64, to: u64, count: u64, code: &ProgramCode<'_>) {
        let Some(instruction) = code.decode(from).filter(|_| from != to) else { return };
        let next = from.wrapping_add(instruction.length.into());
        let ways = match instruction.flow {
            Flow::Branch(target) => vec![(target, true), (next, false)],
            Flow::Jump(target) => vec![(target, true)],
            Flow::Next | Flow::SystemCall | Flow::Trap => vec![(next, false)],
            // The jump back, from a call that was set aside.
            Flow::Call(_) | Flow::IndirectCall
                if instruction.flow != Flow::Call(to) && steps_between(next, to, code).is_some() =>
            {
                return;
            }
            _ => return self.branches.push((Some(from), Some(to), count)),
        };
        let paths =
            ways.into_iter().filter_map(|(at, is_taken)| Some(((from, at, is_taken), steps_between(at, to, code)?)));
        let Some((first, rest)) = paths.min_by_key(|(_, rest)| rest.len()) else { return };
        for (from, to, is_taken) in [first].into_iter().chain(rest) {
            if is_taken {
                self.branches.push((Some(from), Some(to), count));
            } else {
                self.stretches.push((from, to, count));
            }
        }
    }
}

/// Each step with whether it is a jump, if there is a way that passes no branch or call.
fn steps_between(mut at: u64, to: u64, code: &ProgramCode<'_>) -> Option<Vec<(u64, u64, bool)>> {
    let mut steps = Vec::new();
    while at != to {
        let instruction = code.decode(at).filter(|_| steps.len() < MOST_LEFT_OUT)?;
        let (next, is_taken) = match instruction.flow {
            Flow::Next => (at.wrapping_add(instruction.length.into()), false),
            Flow::Jump(target) => (target, true),
            // A switch whose usual case follows in line.
            Flow::IndirectJump => (to, true),
            _ => return None,
        };
        steps.push((std::mem::replace(&mut at, next), next, is_taken));
    }
    Some(steps)
}
