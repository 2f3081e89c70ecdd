//! The bolt-web core for browsers and Node.js.
//!
//! This crate only converts values. TypeScript declarations for every request and reply are generated from the core's
//! own types, and a refusal is thrown as an `Error` whose message is the core's sentence.

mod binary;
mod bytes;
mod code;
#[cfg(target_arch = "wasm32")]
mod heap;
mod optimize;
mod outputs;
mod profile;
mod rewrite;
mod samples;
mod trace;
mod tree;
mod workbench;
mod workspace;

pub use binary::Binary;
pub use bytes::Bytes;
pub use optimize::Optimized;
pub use profile::Report;
pub use rewrite::{Instrumented, instrument};
pub use samples::PerfReader;
use serde::Serialize;
pub use tree::Packer;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
pub use workbench::archive_members;
pub use workspace::Workspace;

type Reply<T> = Result<Ts<T>, JsError>;
type Replies<T> = Result<Vec<Ts<T>>, JsError>;

fn replies<T: Tsify + Serialize>(items: Vec<T>) -> Replies<T> {
    items.iter().map(|item| Ok(item.into_ts()?)).collect()
}

/// Makes a panic throw an `Error` named "Panic" that holds its message. The optimised build has no messages: there a
/// panic is a bare trap, as a failed allocation is.
#[cfg(debug_assertions)]
#[wasm_bindgen(start)]
fn throw_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let error = js_sys::Error::new(&format!("This is a fault in bolt-web, which {panic}"));
        error.set_name("Panic");
        wasm_bindgen::throw_val(error.into());
    }));
}
