//! Chooses parts that hold each recording exactly once, in its latest state.
//!
//! A sum cannot be taken apart, so a part that holds an earlier state of any recording is of no use. Of the others, a
//! part with one member fits anywhere. That leaves the recordings that exist only within sums, for which sums that do
//! not overlap must be found. This is the exact cover problem, so the search is cut off, but only tangles of hundreds
//! of overlapping files come near that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::member::{Member, Recording, latest};

const MOST_STEPS: usize = 1 << 24;

/// Each names two parts.
#[derive(Debug, PartialEq, Eq)]
pub enum Conflict {
    Diverged([usize; 2]),
    Overlap([usize; 2]),
    Periods([usize; 2]),
}

/// Each part is its members, in order of recording. The order of the parts decides only between equal ones.
pub fn choose(parts: &[&[Member]]) -> Result<BTreeSet<usize>, Conflict> {
    let mut states: BTreeMap<Recording, Vec<(&Member, usize)>> = BTreeMap::new();
    for (part, members) in parts.iter().enumerate() {
        members.iter().for_each(|member| states.entry(member.recording).or_default().push((member, part)));
    }
    let latest = states.iter_mut().map(|(recording, states)| Ok((*recording, latest(states)?)));
    let latest: BTreeMap<Recording, &Member> = latest.collect::<Result<_, _>>().map_err(Conflict::Diverged)?;
    for states in states.values() {
        // `latest` has sorted them.
        let (last, holder) = states[states.len() - 1];
        if let Some(&(_, other)) = states.iter().find(|(state, _)| state.since < last.since) {
            return Err(Conflict::Periods([other, holder]));
        }
    }
    let is_latest = |member: &Member| latest[&member.recording] == member;

    let mut usable: Vec<usize> = (0..parts.len()).filter(|&part| parts[part].iter().all(is_latest)).collect();
    usable.sort_by_key(|&part| (Reverse(parts[part].len()), parts[part]));
    usable.dedup_by_key(|part| parts[*part]);
    let mut search = Search { parts, alone: BTreeMap::new(), sums: BTreeMap::new(), covered: BTreeSet::new() };
    for part in usable {
        match parts[part] {
            [only] => drop(search.alone.insert(only.recording, part)),
            members => members.iter().for_each(|member| search.sums.entry(member.recording).or_default().push(part)),
        }
    }

    let mut chosen = BTreeSet::new();
    for (recording, holders) in &states {
        if search.covered.contains(recording) || search.alone.contains_key(recording) {
            continue;
        }
        let Some(sums) = search.cover(&search.tangle(*recording)) else {
            let holders = holders.iter().filter(|(member, _)| is_latest(member)).map(|&(_, part)| part);
            let needed = search.sums.get(recording).map(|sums| sums[0]).or(holders.min()).unwrap_or_default();
            let adds_to_it = |it: &Member| is_latest(it) && parts[needed].binary_search(it).is_err();
            let others = parts[needed].iter().flat_map(|member| &states[&member.recording]).map(|&(_, part)| part);
            let other = BTreeSet::from_iter(others).into_iter().find(|&part| parts[part].iter().any(adds_to_it));
            return Err(Conflict::Overlap([needed, other.unwrap_or(needed)]));
        };
        chosen.extend(sums);
    }
    chosen.extend(search.alone.iter().filter(|(it, _)| !search.covered.contains(*it)).map(|(_, part)| part));
    Ok(chosen)
}

struct Search<'a> {
    parts: &'a [&'a [Member]],
    /// For each recording, the usable part that holds it alone, and those that hold others too, the largest first.
    alone: BTreeMap<Recording, usize>,
    sums: BTreeMap<Recording, Vec<usize>>,
    covered: BTreeSet<Recording>,
}

impl<'a> Search<'a> {
    fn recordings(&self, part: usize) -> impl Iterator<Item = Recording> + use<'a> {
        self.parts[part].iter().map(|member| member.recording)
    }

    fn sums_with(&self, recording: Recording) -> &[usize] {
        self.sums.get(&recording).map_or(&[], Vec::as_slice)
    }

    /// The recordings that need a sum and are linked to `first` by overlapping sums, the nearest first.
    fn tangle(&self, first: Recording) -> Vec<Recording> {
        let (mut found, mut known, mut visited) = (vec![first], BTreeSet::from([first]), BTreeSet::new());
        let mut next = 0;
        while let Some(&recording) = found.get(next) {
            let fresh = self.sums_with(recording).iter().filter(|&&part| visited.insert(part));
            found.extend(fresh.flat_map(|&part| self.recordings(part)).filter(|&other| known.insert(other)));
            next += 1;
        }
        found.retain(|recording| !self.alone.contains_key(recording));
        found
    }

    /// Backtracks, on a stack of its own as the input decides the depth.
    fn cover(&mut self, wanted: &[Recording]) -> Option<Vec<usize>> {
        // A place in `wanted`, the place of the chosen sum among that recording's, and the sum.
        let mut choices: Vec<(usize, usize, usize)> = Vec::new();
        let (mut place, mut option, mut steps) = (0, 0, 0);
        while let Some(&recording) = wanted.get(place) {
            steps += 1;
            if self.covered.contains(&recording) {
                place += 1;
            } else if let Some(&part) = self.sums_with(recording).get(option) {
                steps += self.parts[part].len();
                if self.recordings(part).any(|other| self.covered.contains(&other)) {
                    option += 1;
                } else {
                    self.covered.extend(self.recordings(part));
                    choices.push((place, std::mem::take(&mut option), part));
                }
            } else {
                let (earlier_place, tried, part) = choices.pop().filter(|_| steps < MOST_STEPS)?;
                for other in self.recordings(part) {
                    self.covered.remove(&other);
                }
                (place, option) = (earlier_place, tried + 1);
            }
        }
        Some(choices.into_iter().map(|(.., part)| part).collect())
    }
}
