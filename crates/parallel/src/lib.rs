//! Rayon's iterators natively, and plain ones under the same names in wasm.
//!
//! The page's wasm has one thread. Rayon would run there too, but its splitting and joining, made anew for each loop,
//! adds to the download and takes time.

#[cfg(not(target_family = "wasm"))]
pub use rayon::{join, prelude::*};
#[cfg(target_family = "wasm")]
pub use serial::*;

#[cfg(target_family = "wasm")]
mod serial;
