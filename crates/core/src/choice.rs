//! Which functions the user wants rewritten.

use std::cell::Cell;

use bolt_web_profile::{Symbols, demangle};
use bolt_web_rewrite::Selection;
use wildmatch::WildMatch;

use crate::Warning;

pub(crate) struct Choice {
    only: Vec<Pattern>,
    skip: Vec<Pattern>,
    min_size: u32,
    /// Read only if there are patterns.
    symbols: Option<Symbols>,
}

struct Pattern {
    wildcards: WildMatch,
    has_matched: Cell<bool>,
}

impl Choice {
    pub fn new(symbols: impl FnOnce() -> Symbols, only: &[String], skip: &[String], min_size: u32) -> Self {
        let pattern = |text: &String| Pattern { wildcards: WildMatch::new(text), has_matched: Cell::new(false) };
        Self {
            only: only.iter().map(pattern).collect(),
            skip: skip.iter().map(pattern).collect(),
            min_size,
            symbols: (!only.is_empty() || !skip.is_empty()).then(symbols),
        }
    }

    pub fn select(&self, address: u64, size: u64) -> Selection {
        let names = self.symbols.as_ref().map(|symbols| names_of(symbols, address)).unwrap_or_default();
        let matches = |patterns: &[Pattern]| {
            let matching = patterns.iter().filter(|pattern| names.iter().any(|name| pattern.wildcards.matches(name)));
            matching.map(|pattern| pattern.has_matched.set(true)).count() != 0
        };
        match (matches(&self.skip), self.only.is_empty() || matches(&self.only)) {
            (true, _) => Selection::Refused,
            (false, true) if size >= u64::from(self.min_size) => Selection::Asked,
            (false, _) => Selection::Unasked,
        }
    }

    /// Once every function has been asked about. A mistyped name would leave the function unprotected or uncounted.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let unused = self.only.iter().chain(&self.skip).filter(|pattern| !pattern.has_matched.get());
        unused.map(|pattern| Warning::NoMatch { pattern: pattern.wildcards.to_string() })
    }
}

/// Every way in which a user might name the function at `address`.
fn names_of(symbols: &Symbols, address: u64) -> Vec<String> {
    let mut names = vec![format!("{address:#x}")];
    names.extend(symbols.declared_name(address).is_none().then(|| format!("sub_{address:x}")));
    for alias in symbols.aliases(address) {
        let readable = demangle(alias);
        names.extend(readable.split_once('(').map(|(without_parameters, _)| without_parameters.to_owned()));
        names.extend([readable.into_owned(), alias.to_owned()]);
    }
    names
}
