//! HotSpot, whose fault handler knows by its address the load in `SafeFetch`, which may read unmapped memory.

pub(super) const FIXED: super::FixedSymbols = ("HotSpot", &[b"SafeFetch", b"_SafeFetch"]);
