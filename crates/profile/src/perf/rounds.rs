//! Puts records in order of time.
//!
//! Each CPU has a buffer, and perf empties them in turn, so a sample may be written before the mapping that it lies in. perf
//! marks the end of each such round. No later round holds anything older than the newest record of the round before.

use std::ops::Range;

use super::Record;

/// A recording need not mark its rounds.
const LARGEST_ROUND: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Rounds {
    waiting: Vec<Waiting>,
    bodies: Vec<u8>,
    round_size: usize,
    newest: u64,
    newest_of_last_round: u64,
}

struct Waiting {
    time: u64,
    event: u32,
    kind: u32,
    misc: u16,
    body: Range<u32>,
}

impl Rounds {
    /// Gives true if the round should be ended now.
    pub fn add(&mut self, time: u64, event: u32, Record { kind, misc, body }: Record<'_>) -> bool {
        let start = self.bodies.len() as u32;
        self.bodies.extend_from_slice(body);
        self.waiting.push(Waiting { time, event, kind, misc, body: start..self.bodies.len() as u32 });
        self.newest = self.newest.max(time);
        self.round_size += size_of::<Waiting>() + body.len();
        self.round_size > LARGEST_ROUND
    }

    /// Hands on the records whose turn is certain, each with its event. After two calls in a row, none is left.
    pub fn end_round(&mut self, mut take: impl FnMut(u32, Record<'_>) -> Option<()>) -> Option<()> {
        let limit = std::mem::replace(&mut self.newest_of_last_round, self.newest);
        let bodies = std::mem::take(&mut self.bodies);
        let body = |it: &Waiting| &bodies[it.body.start as usize..it.body.end as usize];
        self.waiting.sort_by_key(|it| it.time);
        for due in self.waiting.drain(..self.waiting.partition_point(|it| it.time <= limit)) {
            take(due.event, Record { kind: due.kind, misc: due.misc, body: body(&due) })?;
        }
        for later in &mut self.waiting {
            let start = self.bodies.len() as u32;
            self.bodies.extend_from_slice(body(later));
            later.body = start..self.bodies.len() as u32;
        }
        self.round_size = 0;
        Some(())
    }
}
