//! The bolt-web core for browsers and Node.js.
//!
//! This crate only converts values. TypeScript declarations for every request and reply are generated from the core's
//! own types, and a refusal is thrown as an `Error` whose message is the core's sentence.

mod bytes;

pub use bytes::Bytes;
