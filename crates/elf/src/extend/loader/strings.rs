//! Puts new names in the dynamic string table, and takes old ones out.
//!
//! A linker lets names share their tails: the symbol `lib` may be the end of the run path `/opt/lib`. So a name's bytes
//! are free only up to the first that another reference points to. They are overwritten with `X`, as patchelf does,
//! because package managers search files for paths. Unused strings of `X`s or of no length are the gaps for new names.
//!
//! ```text
//! before   puts.  /opt/lib.  libc.so.6.
//! erased   puts.  XXXX.lib.  libc.so.6.
//! after    puts.  X./a.lib.  libc.so.6.
//! ```

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::Error;
use crate::extend::symbols::add_string;

const ERASED: u8 = b'X';

pub(super) struct Strings<'a> {
    bytes: Vec<u8>,
    old_size: usize,
    /// The size and start of each gap.
    gaps: BTreeSet<(usize, usize)>,
    placed: HashMap<&'a [u8], u32>,
    /// A last string that nothing refers to. An instrumented module's peers find it by its place, so it stays last.
    last: Option<&'a [u8]>,
}

impl<'a> Strings<'a> {
    /// `before` are the offsets that were referred to, and `kept` those that still are. `placed` are among the latter.
    pub fn new(table: &'a [u8], mut before: Vec<u32>, mut kept: Vec<u32>, placed: HashMap<&'a [u8], u32>) -> Self {
        before.sort_unstable();
        kept.sort_unstable();
        let (mut bytes, mut gaps, mut last, mut start) = (table.to_vec(), Vec::<Range<usize>>::new(), None, 0);
        for string in table.split_inclusive(|&byte| byte == 0) {
            let end = start + string.len();
            let first_of = |offsets: &[u32]| {
                let next = offsets.get(offsets.partition_point(|&offset| (offset as usize) < start));
                next.map_or(end, |&offset| end.min(offset as usize))
            };
            let (was_used, used) = (first_of(&before), first_of(&kept));
            if was_used < used {
                bytes[start..used].fill(ERASED);
                bytes[used - 1] = 0;
            }
            let is_gap = matches!(&bytes[start..used], [rest @ .., 0] if rest.iter().all(|&byte| byte == ERASED));
            match gaps.last_mut() {
                Some(gap) if is_gap && gap.end == start => gap.end = used,
                _ => gaps.extend(is_gap.then_some(start..used)),
            }
            last = (!is_gap && used == end).then(|| &string[..string.len() - 1]);
            start = end;
        }
        Self {
            bytes,
            old_size: table.len(),
            gaps: gaps.iter().map(|gap| (gap.len(), gap.start)).collect(),
            placed,
            last,
        }
    }

    /// Where `name` is. A new one takes the end of the smallest gap that will do.
    pub fn place(&mut self, name: &'a [u8]) -> Result<u32, Error> {
        if let Some(&offset) = self.placed.get(name) {
            return Ok(offset);
        }
        let offset = match self.gaps.range((name.len() + 1, 0)..).next().copied() {
            Some((size, start)) => {
                let rest = size - (name.len() + 1);
                self.gaps.remove(&(size, start));
                self.bytes[start + rest..][..name.len()].copy_from_slice(name);
                if rest > 0 {
                    self.bytes[start + rest - 1] = 0;
                    self.gaps.insert((rest, start));
                }
                (start + rest) as u32
            }
            None => add_string(&mut self.bytes, 0, &[name])?,
        };
        self.placed.insert(name, offset);
        Ok(offset)
    }

    /// The table. If it has grown, it gets a gap of `spare` bytes.
    pub fn finish(mut self, spare: usize) -> Vec<u8> {
        if self.bytes.len() > self.old_size {
            self.bytes.resize(self.bytes.len() + spare, 0);
            self.bytes.extend(self.last.iter().flat_map(|last| last.iter().chain(&[0])));
        }
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::string_at;

    #[test]
    fn a_shared_tail_stays_and_the_rest_is_used_again() {
        let mut strings = Strings::new(b"\0puts\0/opt/lib\0", vec![0, 1, 6, 11], vec![0, 1, 11], HashMap::new());
        assert_eq!(strings.place(b"/a"), Ok(8));
        assert_eq!(strings.finish(9), b"\0puts\0X\0/a\0lib\0");
    }

    #[test]
    fn names_survive_any_series_of_edits_in_a_table_of_bounded_size() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut names) = (b"\0mark\0".to_vec(), vec![(0, Vec::new()); 4]);
        for _ in 0..2000 {
            let offsets = |names: &[(u32, Vec<u8>)]| names.iter().map(|name| name.0).chain([0]).collect();
            let before = offsets(&names);
            names.swap_remove(random.usize(..4));
            let name = Vec::from_iter((0..random.usize(..40)).map(|_| random.choice(*b"Xab").unwrap()));
            let mut strings = Strings::new(&table, before, offsets(&names), HashMap::new());
            let offset = strings.place(&name).unwrap();
            table = strings.finish(16);
            names.push((offset, name));
            names.iter().for_each(|(offset, name)| assert_eq!(string_at(&table, (*offset).into()), Some(&name[..])));
            assert!(table.ends_with(b"\0mark\0") && table.len() < 500);
        }
    }
}
