//! A few words on each function that has no name: what it says, what it calls, or who calls it.

use std::cmp::Reverse;
use std::ops::Range;

use bolt_web_analysis::{Clues, clues};
use bolt_web_elf::Elf;
use bolt_web_profile::{Symbols, demangle};
use rustc_hash::FxHashMap;

/// With more code than this, only the functions that ran are read.
const MOST_CODE: u64 = 16 << 20;
const LONGEST_QUOTE: usize = 40;
/// A string that more functions use tells nothing of any.
const MOST_USERS: usize = 8;
const MOST_CALLEES: usize = 3;
/// How many callers up a name or a string is looked for.
const LONGEST_CLIMB: usize = 32;
/// Compilers and C libraries add these to any function.
const BOILERPLATE: [&str; 8] = [
    "_Unwind_Resume",
    "__assert_fail",
    "__cxa_begin_catch",
    "__cxa_end_catch",
    "__errno_location",
    "__stack_chk_fail",
    "__tls_get_addr",
    "abort",
];

/// A hint for each of `functions`, which are in order of address, unless it has a name or nothing tells of it.
/// `calls` are those that were counted, as (caller, callee, count) by index, and `ran` says whether a function did.
pub(crate) fn hints(
    elf: &Elf<'_>,
    symbols: &Symbols,
    functions: &[Range<u64>],
    calls: impl FnOnce() -> Vec<(usize, usize, u64)>,
    ran: impl Fn(usize) -> bool,
) -> Vec<Option<Box<str>>> {
    let name = |index: usize| symbols.name(functions[index].start);
    if (0..functions.len()).all(|index| name(index).is_some()) {
        return vec![None; functions.len()];
    }
    let is_small = functions.iter().map(|code| code.end - code.start).fold(0, u64::saturating_add) <= MOST_CODE;
    let wanted =
        functions.iter().enumerate().map(|(index, code)| if is_small || ran(index) { code.clone() } else { 0..0 });
    let clues = clues(elf, &Vec::from_iter(wanted));
    let callees: Vec<Vec<&str>> = clues.iter().map(|clues| named_callees(clues, symbols)).collect();
    let (string_uses, callee_uses) = (uses(clues.iter().map(|clues| &clues.strings)), uses(callees.iter()));
    let callers = main_callers(functions, &clues, calls(), |index| name(index).is_some());

    let quote = |index: usize| {
        let wordy = clues[index].strings.iter().filter(|&text| string_uses[text] <= MOST_USERS && wordiness(text) > 0);
        wordy.min_by_key(|&text| (string_uses[text], Reverse(wordiness(text)))).map(|text| quoted(text))
    };
    let quotes = Vec::from_iter((0..functions.len()).map(quote));
    let work = |index: usize| {
        let mut names = callees[index].clone();
        names.sort_by_key(|name| (name.starts_with("__"), callee_uses[name]));
        let names: Vec<String> = names.into_iter().take(MOST_CALLEES).map(short).collect();
        (!names.is_empty()).then(|| format!("calls {}", names.join(", ")))
    };
    let place = |index: usize| {
        let callers = std::iter::successors(callers[index], |caller| callers[caller.function]).take(LONGEST_CLIMB);
        callers.enumerate().find_map(|(height, Caller { function, calls, .. })| {
            let relation = match (height, calls) {
                (0, true) => "called by",
                (0, false) => "passed on by",
                _ => "under",
            };
            let by_quote = || Some(format!("sub_{:x} {}", functions[function].start, quotes[function].as_ref()?));
            Some(format!("{relation} {}", name(function).map(short).or_else(by_quote)?))
        })
    };
    let hint = |index: usize| quotes[index].clone().or_else(|| work(index)).or_else(|| place(index));
    (0..functions.len()).map(|index| name(index).is_none().then(|| hint(index)).flatten().map(Box::from)).collect()
}

fn named_callees<'a>(clues: &Clues<'a>, symbols: &'a Symbols) -> Vec<&'a str> {
    let direct = clues.callees.iter().filter_map(|&callee| symbols.name(callee));
    let mut names: Vec<&str> = direct.map(|name| name.trim_end_matches("@PLT")).chain(clues.imports.clone()).collect();
    names.retain(|name| !BOILERPLATE.contains(name));
    names.sort_unstable();
    names.dedup();
    names
}

/// How many of the lists hold each text. The rarer, the more it tells.
fn uses<'l, 'a: 'l>(lists: impl Iterator<Item = &'l Vec<&'a str>>) -> FxHashMap<&'a str, usize> {
    let mut uses = FxHashMap::default();
    lists.flatten().for_each(|&text| *uses.entry(text).or_default() += 1);
    uses
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Caller {
    count: u64,
    /// If not, it only takes the function's address.
    calls: bool,
    is_named: bool,
    function: usize,
}

/// For each function, the one that called it most, or else one whose code refers to it.
fn main_callers(
    functions: &[Range<u64>],
    clues: &[Clues<'_>],
    counted: Vec<(usize, usize, u64)>,
    is_named: impl Fn(usize) -> bool,
) -> Vec<Option<Caller>> {
    let mut callers = vec![None; functions.len()];
    let mut offer = |function: usize, callee: usize, count, calls| {
        let caller = (function != callee).then(|| Caller { count, calls, is_named: is_named(function), function });
        // Two that call each other would hide the way up.
        if callers[function].is_none_or(|above: Caller| above.function != callee) {
            callers[callee] = callers[callee].max(caller);
        }
    };
    counted.into_iter().for_each(|(caller, callee, count)| offer(caller, callee, count, true));
    for (caller, clues) in clues.iter().enumerate() {
        let targets = clues.callees.iter().map(|it| (it, true)).chain(clues.mentioned.iter().map(|it| (it, false)));
        for (target, calls) in targets {
            if let Ok(callee) = functions.binary_search_by_key(target, |code| code.start) {
                offer(caller, callee, 0, calls);
            }
        }
    }
    callers
}

/// How much a string says, or 0 for what may be a table of numbers. `__func__` is often the function's very name.
fn wordiness(text: &str) -> usize {
    let text = &text[..text.len().min(LONGEST_QUOTE)];
    let words = text.split(|c: char| !c.is_ascii_alphabetic());
    let is_word = |word: &&str| word.len() >= 3 && word.contains(|c| "aeiouyAEIOUY".contains(c));
    let letters: usize = words.filter(is_word).map(str::len).sum();
    let is_identifier = text.contains('_') && text.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    match () {
        () if letters < 4 || letters * 3 < text.len() => 0,
        () if is_identifier => LONGEST_QUOTE + letters,
        () => letters,
    }
}

/// `text` is ASCII.
fn quoted(text: &str) -> String {
    let text = text.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() > LONGEST_QUOTE { format!("\"{}...\"", &text[..LONGEST_QUOTE]) } else { format!("\"{text}\"") }
}

/// Without parameters, and cut to length.
fn short(symbol: &str) -> String {
    let name = demangle(symbol);
    let name = name.split_once('(').map_or(&*name, |(start, _)| if start.is_empty() { &name } else { start });
    name.char_indices().nth(LONGEST_QUOTE).map_or_else(|| name.to_owned(), |(end, _)| format!("{}...", &name[..end]))
}
