//! Reads llvm-bolt's `.fdata`, as `perf2bolt` and its instrumentation write it.
//!
//! ```text
//! 1 main 1b 1 helper/1 0 0 12     a branch: from, to, mispredictions, count
//! no_lbr cycles                   a first line that announces samples:
//! 1 main 1b 12                    place, count
//! ```
//!
//! A place is a kind, a name and a hex offset from it. Kind 0 is outside the program, 1 and 2 are symbols, and 3 to 5
//! belong to memory events.
//!
//! The file does not say which build it is of, and any two programs share names such as `main`. So each record is held
//! against the code, and a file of which most do not fit is refused.

use std::borrow::Cow;

use bolt_web_elf::Foreign;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::symbols::Origin;
use crate::{Error, Symbols, Weights};

pub(crate) const UNNAMED_PREFIX: &str = "__BOLT_FDE_FUNCat";
const MOST_FIELDS: usize = 8;

/// How many of the functions that a file names are in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matches {
    pub found: usize,
    pub missing: usize,
    /// The records that name only functions of the program, but are not of its instructions.
    pub misfits: usize,
}

/// What the program's code allows.
pub trait Fit {
    fn may_start_function(&self, address: u64) -> bool;
    /// Whether control may go from the instruction at `from` to `to`, or with `None` to another module.
    fn may_lead(&self, from: u64, to: Option<u64>) -> bool;
}

/// Whether `file` starts as an `.fdata` file does.
pub fn is_fdata(file: &[u8]) -> bool {
    // Any text will do, so that a bad first line is named like any other.
    Foreign::of(&file[..file.len().min(256)]).is_some_and(Foreign::is_plain_text)
}

impl Weights {
    /// Adds an `.fdata` file, or changes nothing if it is refused.
    pub fn add_fdata(&mut self, file: &[u8], symbols: &Symbols, code: &dyn Fit) -> Result<Matches, Error> {
        let text = String::from_utf8_lossy(file);
        let mut reader = Reader { addresses: addresses(symbols), ..Reader::default() };
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (index, line) in lines.enumerate() {
            reader.line(&fields(line), code).map_err(|problem| Error::Fdata { line: index + 1, problem })?;
        }
        if reader.found.is_empty() {
            return Err(Error::NoFunctionMatches);
        }
        let [(misfits, their_count), (fits, count)] = reader.verdicts;
        if misfits > fits || their_count > count {
            let share = (misfits as f64 / (misfits + fits) as f64).max(their_count / (their_count + count));
            return Err(Error::FdataMisfit { percent: (100.0 * share).ceil() as u8 });
        }
        self.transfers.append(&mut reader.weights.transfers);
        self.arrivals.append(&mut reader.weights.arrivals);
        self.departures.append(&mut reader.weights.departures);
        self.samples.append(&mut reader.weights.samples);
        self.has_gaps = true;
        self.sort();
        Ok(Matches { found: reader.found.len(), missing: reader.missing.len(), misfits: reader.misfits })
    }
}

/// What an `.fdata` file's numbers are of, and each address with its number. A branch counts for its source.
pub fn fdata_samples(file: &[u8], weights: Weights) -> (String, Vec<(u64, u64)>) {
    if weights.samples.is_empty() {
        return ("branches".to_owned(), weights.departures);
    }
    let start = String::from_utf8_lossy(&file[..file.len().min(256)]);
    let event = start.split_once("no_lbr ").and_then(|(_, rest)| rest.split([':', ' ', '\r', '\n']).next());
    (event.filter(|name| !name.is_empty()).unwrap_or("an unnamed event").to_owned(), weights.samples)
}

#[derive(Default)]
struct Reader<'a> {
    addresses: FxHashMap<Cow<'a, str>, u64>,
    samples: bool,
    found: FxHashSet<u64>,
    missing: FxHashSet<String>,
    misfits: usize,
    /// The number of records and the sum of their counts, for those that do not fit and those that do.
    verdicts: [(usize, f64); 2],
    weights: Weights,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    /// In a function that the program does not have.
    Missing,
    At(u64),
}

impl Place {
    fn address(self) -> Option<u64> {
        if let Self::At(address) = self { Some(address) } else { None }
    }
}

impl Reader<'_> {
    fn line(&mut self, fields: &[String], code: &dyn Fit) -> Result<(), &'static str> {
        match fields {
            [] => {}
            [flag] if flag == "boltedcollection" => {}
            [flag, ..] if flag == "no_lbr" => self.samples = true,
            // A memory event: two places and a count.
            [kind, _, _, _, _, _, _] if matches!(kind.as_str(), "3" | "4" | "5") => {}
            [kind, name, offset, count] if self.samples => {
                if let (place, count @ 1..) = (self.place([kind, name, offset], code)?, number(count)?) {
                    self.judge((place != Place::Outside).then_some(place != Place::Missing), count);
                    self.weights.samples.extend(place.address().map(|address| (address, count)));
                }
            }
            [from_kind, from_name, from_offset, kind, name, offset, mispredicted, count] if !self.samples => {
                let from = self.place([from_kind, from_name, from_offset], code)?;
                let to = self.place([kind, name, offset], code)?;
                number(mispredicted)?;
                if let count @ 1.. = number(count)? {
                    self.judge_branch(from, to, count, code);
                    self.weights.push_branch(from.address(), to.address(), count);
                }
            }
            _ if self.samples => return Err("a sample has four fields: kind, name, offset and count"),
            _ => return Err("a branch has eight fields: kind, name and offset twice, then two counts"),
        }
        Ok(())
    }

    fn judge_branch(&mut self, from: Place, to: Place, count: u64, code: &dyn Fit) {
        let fits = match (from, to) {
            (Place::Missing, _) | (Place::Outside, Place::Missing) => Some(false),
            (Place::Outside, _) => None,
            (Place::At(from), to) => {
                let fits = code.may_lead(from, to.address());
                self.misfits += usize::from(!fits && to != Place::Missing);
                Some(fits)
            }
        };
        self.judge(fits, count);
    }

    /// `fits` is `None` for a record that tells nothing of the program.
    fn judge(&mut self, fits: Option<bool>, count: u64) {
        if let Some((records, sum)) = fits.map(|fits| &mut self.verdicts[usize::from(fits)]) {
            (*records, *sum) = (*records + 1, *sum + count as f64);
        }
    }

    fn place(&mut self, [kind, name, offset]: [&str; 3], code: &dyn Fit) -> Result<Place, &'static str> {
        let offset = u64::from_str_radix(offset, 16).map_err(|_| "an offset is not a hex number")?;
        match kind {
            "0" => return Ok(Place::Outside),
            "1" | "2" => {}
            _ => return Err("a place's kind is not 0, 1 or 2"),
        }
        let unnamed = || u64::from_str_radix(name.strip_prefix(UNNAMED_PREFIX)?, 16).ok();
        let start = self.addresses.get(name).copied().or_else(|| unnamed().filter(|&it| code.may_start_function(it)));
        match start {
            Some(start) => self.found.insert(start),
            None => self.missing.insert(name.to_owned()),
        };
        Ok(start.and_then(|start| start.checked_add(offset)).map_or(Place::Missing, Place::At))
    }
}

fn number(field: &str) -> Result<u64, &'static str> {
    field.parse().map_err(|_| "a count is not a whole number")
}

/// Splits at spaces, but for those after a backslash. Stops at the first field too many.
fn fields(line: &str) -> Vec<String> {
    let is_space = |character: &char| matches!(character, ' ' | '\t');
    let mut characters = line.chars().peekable();
    let next_field = || {
        while characters.next_if(is_space).is_some() {}
        let mut field = String::new();
        while let Some(character) = characters.next_if(|character| !is_space(character)) {
            field.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        Some(field).filter(|field| !field.is_empty())
    };
    std::iter::from_fn(next_field).take(MOST_FIELDS + 1).collect()
}

/// Every spelling of every function: `name`, `name/N` and `name/FILE/N`.
fn addresses(symbols: &Symbols) -> FxHashMap<Cow<'_, str>, u64> {
    let mut addresses = FxHashMap::default();
    let mut in_file: FxHashMap<(&str, &str), u32> = FxHashMap::default();
    for (symbol, name) in symbols.bolt_names() {
        if name.contains(char::is_control) {
            addresses.entry(crate::export::one_line(&name).into()).or_insert(symbol.address);
        }
        addresses.entry(name).or_insert(symbol.address);
        if let Origin::Local(file) = symbol.origin {
            let file = &*symbols.files[file];
            let number = in_file.entry((&symbol.name, file)).or_default();
            *number += 1;
            addresses.insert(format!("{}/{file}/{number}", symbol.name).into(), symbol.address);
        }
    }
    addresses
}
