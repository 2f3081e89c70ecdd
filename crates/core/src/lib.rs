//! The operations of bolt-web, as typed requests and replies.

mod error;
mod hex;
pub mod profile;
pub mod workbench;

pub use error::{Error, Result};
pub use hex::{Hex, SignedHex, hex_digits};
