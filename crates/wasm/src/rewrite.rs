//! Rewriting a file. It is one long call, so a page makes it in a worker that it can afford to stop.

use bolt_web_core::tree::{self, Fate};
use bolt_web_core::workspace::Contents;
use bolt_web_core::{InstrumentOptions, Progress, RewriteTotals, RewrittenFunction};
use js_sys::Function;
use serde::Serialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::outputs::{Outputs, export_outputs};
use crate::{Bytes, Reply};

#[derive(Serialize, Tsify)]
pub struct InstrumentSummary {
    totals: RewriteTotals,
    /// The functions that were left where they were, and why.
    skipped: Vec<RewrittenFunction>,
    /// How many of the moved and of the skipped functions are `.cold` parts of others.
    cold_parts: [usize; 2],
    fini_hook: &'static str,
    counters: &'static str,
}

/// An instrumented file, and what was done to it.
#[wasm_bindgen]
pub struct Instrumented {
    summary: InstrumentSummary,
    outputs: Outputs,
}

export_outputs!(Instrumented);

#[wasm_bindgen]
impl Instrumented {
    pub fn summary(&self) -> Reply<InstrumentSummary> {
        Ok(self.summary.into_ts()?)
    }
}

/// Gives the same bytes as `bolt-web-cli instrument`.
#[wasm_bindgen]
pub fn instrument(
    file: Bytes,
    options: Ts<InstrumentOptions>,
    #[wasm_bindgen(unchecked_optional_param_type = "(progress: Progress) => void")] on_progress: Option<Function>,
    #[wasm_bindgen(unchecked_optional_param_type = "Bytes")] debug_file: Option<Bytes>,
) -> Result<Instrumented, JsError> {
    refuse_too_much_code(&file.0)?;
    let options = with_names(options, debug_file)?;
    Instrumented::new(bolt_web_core::instrument(&file.0, &options, &relay(on_progress))?, &file.0, &options)
}

/// The same for a file of a folder or an archive. It throws where the command line would copy the file.
#[wasm_bindgen(js_name = instrumentMember)]
pub fn instrument_member(
    file: Bytes,
    options: Ts<InstrumentOptions>,
    #[wasm_bindgen(unchecked_optional_param_type = "(progress: Progress) => void")] on_progress: Option<Function>,
    #[wasm_bindgen(unchecked_optional_param_type = "Bytes")] debug_file: Option<Bytes>,
) -> Result<Instrumented, JsError> {
    refuse_too_much_code(&file.0)?;
    let options = with_names(options, debug_file)?;
    match tree::instrument_member(&options.name, &file.0, &options, &relay(on_progress)) {
        Fate::Rewritten(done) => Instrumented::new(done, &file.0, &options),
        Fate::Copied(reason) => Err(JsError::new(&reason)),
    }
}

fn with_names(options: Ts<InstrumentOptions>, debug_file: Option<Bytes>) -> Result<InstrumentOptions, JsError> {
    Ok(InstrumentOptions { debug_file: debug_file.map(|file| Contents::new(file.0)), ..options.to_rust()? })
}

impl Instrumented {
    fn new(done: bolt_web_core::Instrumented, original: &[u8], options: &InstrumentOptions) -> Result<Self, JsError> {
        let bolt_web_core::Instrumented { file, fini_hook, counters, .. } = done;
        let (mut skipped, cold_parts) = (file.functions(original, options.debug_file.as_deref())?, file.cold_parts());
        skipped.retain(|function| function.skipped.is_some());
        let summary = InstrumentSummary { totals: file.totals.clone(), skipped, cold_parts, fini_hook, counters };
        Ok(Self { summary, outputs: file.into() })
    }
}

/// Refuses a file that would only run out of memory after a long wait.
pub(crate) fn refuse_too_much_code(file: &[u8]) -> Result<(), JsError> {
    /// A rewrite takes some 20 bytes for each byte of code, and wasm has 4 GB.
    const MOST_MEGABYTES: u64 = 150;
    match bolt_web_core::code_size(file)?.div_ceil(1_000_000) {
        ..=MOST_MEGABYTES => Ok(()),
        size => Err(JsError::new(&format!(
            "this file has {size} MB of code, and WebAssembly has the memory to rewrite {MOST_MEGABYTES} MB: \
             use bolt-web-cli, which has no such limit"
        ))),
    }
}

/// Passes progress on to JavaScript. It is only news, so a listener that throws does not stop the work.
pub(crate) fn relay(listener: Option<Function>) -> impl Fn(Progress) {
    move |progress| {
        if let (Some(listener), Ok(progress)) = (&listener, progress.into_ts()) {
            let _ = listener.call1(&JsValue::UNDEFINED, &progress.into());
        }
    }
}
