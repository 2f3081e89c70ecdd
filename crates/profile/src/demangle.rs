//! Turns C++ and Rust symbol names into what their authors wrote.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// Back-references let a short name stand for an exponentially long one.
const LONGEST_NAME: usize = 1 << 14;

/// Returns any other name as it is. A suffix such as `@GLIBC_2.2.5`, `@PLT` or `.cold` stays on the end.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    let (symbol, version) = name.split_at(name.find('@').unwrap_or(name.len()));
    // Legacy Rust names also parse as C++, so Rust goes first.
    rust(symbol).or_else(|| cpp(symbol)).map_or(name.into(), |readable| (readable + version).into())
}

fn rust(symbol: &str) -> Option<String> {
    let mut out = Bounded::default();
    write!(out, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(out.0)
}

fn cpp(symbol: &str) -> Option<String> {
    let (symbol, suffix) = symbol.split_at(symbol.find('.').unwrap_or(symbol.len()));
    let mut out = Bounded::default();
    cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut out, &Default::default()).ok()?;
    Some(out.0 + suffix)
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_become_readable() {
        for (raw, readable) in [
            ("main", "main"),
            ("i", "i"),
            ("_Zebra", "_Zebra"),
            ("_ZN2ns3addEii", "ns::add(int, int)"),
            ("_ZN2ns3addEii.cold", "ns::add(int, int).cold"),
            ("_Znwm@PLT", "operator new(unsigned long)@PLT"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ] {
            assert_eq!(super::demangle(raw), readable);
        }
    }
}
