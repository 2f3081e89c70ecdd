//! Reads, merges, reports and exports bolt-web profiles.

mod demangle;

pub use demangle::demangle;
