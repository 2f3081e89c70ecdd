//! Turns one thread's events into well-nested spans.
//!
//! A log is not a tidy run of brackets. But each event has its stack position, and [`super::pair`] has looked ahead, so
//! we know of every frame whether it will return. That tells the hazards apart:
//!
//! - `longjmp`, an exception, `exec` or a crash leaves frames that never return. They end once the thread is seen at or
//!   above their position, with the last event that was inside them.
//! - A signal handler on another stack may lie above frames that do return. It nests inside them.
//! - A coroutine's frames are still open when the one that resumed it returns. They are *parked*: their spans end, and
//!   new ones start when the thread is next seen on their stack.
//! - A fork's child, or a function patched in mid-call, leaves a frame that it was not seen to enter. If that lies above
//!   all that the thread has done, it encloses it.
//! - Code that jumps into the middle of another function leaves by that one's exit, at its own position.
//!
//! ```text
//! events   +main +next +gen +yield -next +next -yield +yield -next
//! spans    main......................................................
//!                next..................  next......................
//!                      gen........             gen..........
//!                           yield.             yield  yield.
//! ```

use std::collections::BTreeMap;

use bolt_web_format::trace::{Event, EventKind};
use rustc_hash::FxHashMap;

use super::pair::{NO_EXIT, Pairs};
use super::{Ending, Span, Thread};

/// An entry this close below a frame is taken for its callee. Coroutines' stacks are larger, and most frames smaller.
const NEAR: u64 = 8 << 10;
/// Neighbouring frames further apart than this are on different stacks.
const FAR: u64 = 1 << 20;
/// How many of the stacks in use are searched for an entry's caller.
const STACKS_SEARCHED: usize = 16;
/// Each switch to a coroutine repeats its frames. Past this allowance, and two for each event, a coroutine that is
/// resumed is forgotten instead, so that spans grow no faster than the log.
const RESUMED_FRAMES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Frame {
    position: u64,
    /// The number of the event that ends it.
    exit: u32,
    /// Its latest span.
    span: usize,
    /// The depth of the outermost frame on the same stack.
    root: usize,
    /// The highest position that this stack can shrink to meanwhile: that of its innermost frame that will return.
    ceiling: u64,
    /// The time in its earlier spans.
    earlier: u64,
}

#[derive(Default)]
struct Nester {
    thread: Thread,
    pairs: Pairs,
    active: Vec<Frame>,
    /// Each suspended stack, by the position of its innermost frame.
    parked: BTreeMap<u64, Vec<Frame>>,
    /// The key in `parked` of the frame that each exit ends.
    awaited: FxHashMap<u32, u64>,
    allowance: usize,
    /// Frames that began before the log, innermost first, each with the number of spans inside it.
    enclosing: Vec<(Span, usize)>,
    highest_position: u64,
    /// The times of this event and of the one before.
    now: u64,
    before: u64,
}

/// `indices` gives the function of each id. The thread's own ids are left to the caller.
pub fn nest(events: impl Iterator<Item = Event>, mut pairs: Pairs, indices: &[usize]) -> Thread {
    let (count, mut exits) = (pairs.events(), std::mem::take(&mut pairs.exits).into_iter());
    let mut nester =
        Nester { pairs, allowance: RESUMED_FRAMES.saturating_add(count.saturating_mul(2)), ..Nester::default() };
    nester.thread.spans.reserve_exact(exits.len());
    let mut first = None;
    // A running program may have added events since they were paired.
    for (event, number) in events.take(count).zip(0..) {
        (nester.before, nester.now) = (nester.now, nester.now.max(event.nanoseconds));
        let (function, began) = (indices[event.id as usize - 1], *first.get_or_insert(nester.now));
        let ending = if event.kind == EventKind::Tail { Ending::TailCall } else { Ending::Return };
        match event.kind {
            EventKind::Entry => nester.enter(function, event.stack, exits.next().unwrap_or(NO_EXIT)),
            _ if nester.leave(number, ending) => {}
            _ => nester.leave_unentered(Span::new(function, began, 0, false), event.stack, ending),
        }
        nester.highest_position = nester.highest_position.max(event.stack);
    }
    nester.finish()
}

fn is_below(position: u64, frame: &Frame, within: u64) -> bool {
    position < frame.position && frame.position - position <= within
}

impl Nester {
    fn enter(&mut self, function: usize, position: u64, exit: u32) {
        if !self.active.last().is_some_and(|top| is_below(position, top, NEAR)) {
            self.find_caller(position);
        }
        self.push(Frame { position, exit, span: 0, root: 0, ceiling: 0, earlier: 0 }, function, true);
    }

    /// Brings the frame that most likely made a call at `position` to the top.
    fn find_caller(&mut self, position: u64) {
        if let Some((&key, _)) = self.parked.range(position + 1..=position + NEAR).next() {
            self.resume(key, None);
        } else if let Some(depth) = self.nearest_stack(position) {
            self.cut(depth);
        }
        self.abandon_below(position + 1);
    }

    /// The depth at which the active stack that is nearest to `position` ends.
    fn nearest_stack(&self, position: u64) -> Option<usize> {
        let ends = std::iter::successors(Some(self.active.len()), |&end| Some(self.active[..end].last()?.root));
        let distances = ends.take(STACKS_SEARCHED).filter_map(|end| {
            let top = self.active[..end].last()?;
            let (distance, ceiling) =
                (top.position.saturating_sub(position), self.active[top.root].position.min(top.ceiling));
            (distance <= FAR && position <= ceiling).then_some((distance, end))
        });
        distances.min_by_key(|&(distance, _)| distance).map(|(_, end)| end)
    }

    /// Ends the frames that never return and that the stack has shrunk past.
    fn abandon_below(&mut self, position: u64) {
        while let Some(top) = self.active.last()
            && top.exit == NO_EXIT
            && (top.position + 1..=top.ceiling).contains(&position)
        {
            self.pop(self.before, Ending::Unfinished);
        }
    }

    /// Ends the frame that event `number` is paired with, if there is one.
    fn leave(&mut self, number: u32, ending: Ending) -> bool {
        if self.active.last().is_none_or(|top| top.exit != number) {
            if let Some(&key) = self.awaited.get(&number) {
                self.resume(key, Some(number));
            }
            let search = || self.active.iter().rposition(|frame| frame.exit == number);
            let Some(depth) = self.pairs.is_paired[number as usize].then(search).flatten() else { return false };
            self.cut(depth + 1);
        }
        self.pop(self.now, ending);
        true
    }

    fn leave_unentered(&mut self, mut span: Span, position: u64, ending: Ending) {
        self.abandon_below(position);
        match self.active.last() {
            Some(top) if top.position == position && top.exit == NO_EXIT => self.pop(self.now, ending),
            None if position > self.highest_position => {
                span.close(self.now, ending);
                self.enclosing.push((span, self.thread.spans.len()));
            }
            _ => {}
        }
    }

    fn push(&mut self, frame: Frame, function: usize, is_entered: bool) {
        let depth = self.active.len();
        let caller = self.active.last().filter(|top| top.position.wrapping_sub(frame.position) <= FAR);
        let (root, ceiling) = caller.map_or((depth, frame.position + FAR), |caller| (caller.root, caller.ceiling));
        let ceiling = if frame.exit == NO_EXIT { ceiling } else { frame.position };
        self.active.push(Frame { span: self.thread.spans.len(), root, ceiling, ..frame });
        self.thread.spans.push(Span::new(function, self.now, depth, is_entered));
    }

    fn pop(&mut self, time: u64, ending: Ending) {
        let Some(frame) = self.active.pop() else { return };
        let span = &mut self.thread.spans[frame.span];
        span.close(time.max(span.start), ending);
        if !span.is_entered() && ending != Ending::Unfinished {
            self.thread.resumed_calls.push((span.function(), frame.earlier + span.duration()));
        }
    }

    /// Leaves `depth` frames active. The others are parked, stack by stack, if the thread may come back to them.
    fn cut(&mut self, depth: usize) {
        while let Some(&Frame { root, .. }) = self.active.get(depth..).and_then(<[Frame]>::last) {
            let mut frames = self.active.split_off(root.max(depth));
            for frame in &mut frames {
                let span = &mut self.thread.spans[frame.span];
                span.close(self.before.max(span.start), Ending::Unfinished);
                frame.earlier += span.duration();
            }
            if root >= depth || frames.iter().any(|frame| frame.exit != NO_EXIT) {
                self.park(frames);
            }
        }
    }

    fn park(&mut self, frames: Vec<Frame>) {
        let Some(key) = frames.last().map(|innermost| innermost.position) else { return };
        self.awaited.extend(frames.iter().filter(|frame| frame.exit != NO_EXIT).map(|frame| (frame.exit, key)));
        for overwritten in self.parked.insert(key, frames).into_iter().flatten() {
            self.awaited.remove(&overwritten.exit);
            self.pairs.forget(overwritten.exit);
        }
    }

    /// Makes a parked stack active again, as far in as the frame that `exit` ends.
    fn resume(&mut self, key: u64, exit: Option<u32>) {
        let mut frames = self.parked.remove(&key).unwrap_or_default();
        for frame in &frames {
            self.awaited.remove(&frame.exit);
        }
        let Some(allowance) = self.allowance.checked_sub(frames.len()) else {
            return frames.iter().for_each(|frame| self.pairs.forget(frame.exit));
        };
        self.allowance = allowance;
        if let Some(index) = frames.iter().position(|frame| Some(frame.exit) == exit) {
            self.park(frames.split_off(index + 1));
        }
        for frame in frames {
            let span = &mut self.thread.spans[frame.span];
            span.close(span.end, Ending::Suspended);
            let function = span.function();
            self.push(frame, function, false);
        }
    }

    fn finish(mut self) -> Thread {
        while !self.active.is_empty() {
            self.pop(self.now, Ending::Unfinished);
        }
        let (spans, mut start) = (&mut self.thread.spans, 0);
        let depths = (0..self.enclosing.len() as u32).rev();
        for ((outer, end), depth) in self.enclosing.iter_mut().zip(depths) {
            outer.depth = depth;
            spans[start..*end].iter_mut().for_each(|span| span.depth += depth + 1);
            start = *end;
        }
        spans.reserve_exact(self.enclosing.len());
        spans.splice(..0, self.enclosing.iter().rev().map(|&(span, _)| span));
        self.thread
    }
}
