//! Looks for impossible records in a trace's log, and for holes.
//!
//! A thread that is stopped just after taking a chunk leaves it blank, as damage might. It was either a new thread, of
//! which there is no other sign, or one whose last chunk is full. So a blank chunk proves nothing, and counts as a hole
//! only if something is seen to be missing.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{Ordering, fence};

use bolt_web_format::file::Tally;
use bolt_web_format::trace::{CHUNK_SIZE, CLOCK_MARK, Chunk, EventKind, MAX_FUNCTION_ID, RECORD_SIZE};

use super::is_blank;
use crate::Error;
use crate::file::stored::Stored;

const IMPOSSIBLE: Error = Error::Damaged("its log holds impossible values");
/// A record stays unfinished if a signal handler jumps away as it is written, but not this many in a row.
const SHORTEST_HOLE: usize = 16;

/// A thread's chunks, each with its place in the log.
type Chunks<'a> = Vec<(usize, Chunk<'a>)>;

pub fn is_complete(stored: &Stored<'_>) -> Result<bool, Error> {
    let (mut threads, mut blanks) = (BTreeMap::<u32, Chunks<'_>>::new(), Vec::new());
    let mut is_complete = true;
    for (place, bytes) in stored.log().as_chunks::<CHUNK_SIZE>().0.iter().enumerate() {
        is_complete &= has_all_records(bytes, stored.header.shape.functions)?;
        match Chunk::all(bytes).next() {
            Some(chunk) => threads.entry(chunk.thread).or_default().push((place, chunk)),
            None if taken(bytes) == 0 => blanks.push(place),
            None => is_complete &= Chunk::all(black_box(bytes)).next().is_some(),
        }
    }
    let is_one_thread = |chunks: &Chunks<'_>| chunks.iter().all(|(_, chunk)| chunk.tid == chunks[0].1.tid);
    Ok(is_complete && threads.values().all(is_one_thread) && !hide_events(blanks, &threads, &stored.header.tally))
}

/// Read afresh each time, as a running program raises it.
fn taken(chunk: &[u8; CHUNK_SIZE]) -> usize {
    fence(Ordering::Acquire);
    u32::from_le_bytes(black_box(chunk).as_chunks().0[0]) as usize
}

fn has_all_records(chunk: &[u8; CHUNK_SIZE], functions: u32) -> Result<bool, Error> {
    let count = taken(chunk);
    let records = &chunk.as_chunks::<RECORD_SIZE>().0[1..];
    let (used, free) = records.split_at_checked(count).ok_or(IMPOSSIBLE)?;
    let (mut unfinished, mut has_hole) = (0, false);
    for (place, record) in used.iter().enumerate() {
        let packed = (u128::from_le_bytes(*record) >> 64) as u64;
        let (kind, id) = (packed as u8 & 3, (packed >> 2) as u32 & MAX_FUNCTION_ID);
        let is_clock = packed == CLOCK_MARK && place < 2;
        if packed != 0 && !is_clock && (kind > EventKind::Tail as u8 || id == 0 || id > functions) {
            return Err(IMPOSSIBLE);
        }
        unfinished = if packed == 0 { unfinished + 1 } else { 0 };
        has_hole |= unfinished == SHORTEST_HOLE;
    }
    Ok(!has_hole && (is_blank(free.as_flattened()) || taken(chunk) != count))
}

/// Whether there are signs that blank chunks once held events.
fn hide_events(mut blanks: Vec<usize>, threads: &BTreeMap<u32, Chunks<'_>>, tally: &Tally) -> bool {
    let Some(&last_blank) = blanks.last() else { return false };
    let lasts = threads.values().filter_map(|chunks| chunks.last());
    let mut stopped: Vec<usize> = lasts.filter(|(_, chunk)| chunk.is_full()).map(|&(place, _)| place).collect();
    stopped.sort_unstable();
    // If each run had one thread, and that reached the fini hook, then none was stopped.
    let all_ended = [tally.runs, tally.finished] == [tally.threads; 2]
        && threads.values().all(|chunks| chunks[0].1.pid == chunks[0].1.tid);
    if (threads.len() as u64) < tally.threads || all_ended && stopped.first().is_some_and(|&place| place < last_blank) {
        return true;
    }
    let mut stopped = stopped.into_iter().peekable();
    blanks.retain(|&blank| stopped.next_if(|&place| place < blank).is_none());
    blanks.len() > threads.len() + 1 || tally.steered == 0 && threads.values().any(|chunks| breaks_at(&blanks, chunks))
}

/// Whether a thread's calls fail to nest across one of `blanks`. A chunk holds an odd number of events, so its loss
/// always leaves an entry or an exit without the other.
fn breaks_at(blanks: &[usize], chunks: &Chunks<'_>) -> bool {
    let blanks_before = |place: usize| blanks.partition_point(|&blank| blank < place);
    // A fork's child leaves frames that it never entered, and so its start shows nothing.
    let (first_place, first) = chunks[0];
    let mut passed = if first.pid == first.tid { blanks_before(first_place) } else { 0 };
    // The open calls' ids, and how many of them have been open since before the latest blank.
    let (mut open, mut older) = (Vec::new(), None);
    for (place, chunk) in chunks {
        if std::mem::replace(&mut passed, blanks_before(*place)) != passed {
            older = Some(open.len());
        }
        for event in chunk.events() {
            if event.kind == EventKind::Entry {
                open.push(event.id);
            } else if open.pop_if(|id| *id == event.id).is_some() {
                older = older.map(|older: usize| older.min(open.len()));
            } else if older == Some(open.len()) {
                return true;
            } else {
                // A `longjmp` or an exception, after which the open calls are not known.
                while open.pop().is_some_and(|id| id != event.id) {}
                older = None;
            }
        }
    }
    false
}
