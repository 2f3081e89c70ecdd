//! A stretch of time that one call spent on a thread's stack.

/// A trace holds millions, so the function and the flags share a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Nanoseconds since 1970.
    pub start: u64,
    pub end: u64,
    /// How many spans enclose it.
    pub depth: u32,
    tag: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The log has no exit, so the span ends with the last event inside it.
    Unfinished,
    Return,
    TailCall,
    /// The thread moved to another stack, and the call goes on in a later span.
    Suspended,
}

const ENDING: u32 = 0b11;
const IS_ENTERED: u32 = 0b100;
const FUNCTION_SHIFT: u32 = 3;

impl Span {
    pub(super) fn new(function: usize, start: u64, depth: usize, is_entered: bool) -> Self {
        let tag = (function as u32) << FUNCTION_SHIFT | if is_entered { IS_ENTERED } else { 0 };
        Self { start, end: start, depth: depth as u32, tag }
    }

    pub(super) fn close(&mut self, end: u64, ending: Ending) {
        (self.end, self.tag) = (end, self.tag & !ENDING | ending as u32);
    }

    pub(super) fn set_function(&mut self, function: usize) {
        self.tag = self.tag & (ENDING | IS_ENTERED) | (function as u32) << FUNCTION_SHIFT;
    }

    pub fn function(&self) -> usize {
        (self.tag >> FUNCTION_SHIFT) as usize
    }

    /// Whether it starts with the call's entry. Otherwise it carries on a call that was suspended, or that began before
    /// the thread's log did.
    pub fn is_entered(&self) -> bool {
        self.tag & IS_ENTERED != 0
    }

    pub fn ending(&self) -> Ending {
        [Ending::Unfinished, Ending::Return, Ending::TailCall, Ending::Suspended][(self.tag & ENDING) as usize]
    }

    /// Whether it is a whole call, from entry to exit.
    pub fn is_whole(&self) -> bool {
        self.is_entered() && matches!(self.ending(), Ending::Return | Ending::TailCall)
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

/// Each span's start and end, in order of time.
pub(super) fn edges(spans: &[Span]) -> impl Iterator<Item = Edge<'_>> {
    let (mut rest, mut open) = (spans.iter().peekable(), Vec::new());
    std::iter::from_fn(move || match rest.next_if(|span| span.depth as usize >= open.len()) {
        Some(span) => {
            open.push(span);
            Some(Edge::Start(span))
        }
        None => open.pop().map(Edge::End),
    })
}

#[derive(Clone, Copy)]
pub(super) enum Edge<'a> {
    Start(&'a Span),
    End(&'a Span),
}
