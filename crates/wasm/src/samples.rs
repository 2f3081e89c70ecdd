//! Reading a recording by perf, and requests about a workspace's samples. `event` is a name, or none for the default.

use bolt_web_core::samples::{
    self, FlameBar, Reading, SampleFormat, SampleQuery, SampleSummary, SampledDetail, SampledFunctions,
    SampledInstruction, Step,
};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Bytes, Replies, Reply, Workspace, replies};

/// Reads a recording of any size piece by piece, into a summary that a workspace takes in its place.
#[wasm_bindgen]
#[derive(Default)]
pub struct PerfReader {
    reading: Reading,
    /// The piece that `resume` needs next. The file may end before it does.
    #[wasm_bindgen(readonly)]
    pub offset: f64,
    #[wasm_bindgen(readonly)]
    pub size: usize,
}

#[wasm_bindgen]
impl PerfReader {
    #[wasm_bindgen(constructor)]
    pub fn new() -> PerfReader {
        Self::default()
    }

    /// Whether the file that starts so is such a recording.
    pub fn suits(start: &Bytes) -> bool {
        samples::needs_reading(&start.0)
    }

    /// Gives the summary, once it has had all that it needs.
    pub fn resume(&mut self, piece: Vec<u8>) -> Result<Option<Bytes>, JsError> {
        match self.reading.resume(piece)? {
            Step::Wants { offset, size } => (self.offset, self.size) = (offset as f64, size),
            Step::Done(data) => return Ok(Some(Bytes(data.summary()))),
        }
        Ok(None)
    }
}

#[wasm_bindgen]
impl Workspace {
    #[wasm_bindgen(js_name = sampleSummary)]
    pub fn sample_summary(&self, event: Option<String>) -> Reply<SampleSummary> {
        Ok(self.0.sample_report(event)?.summary.clone().into_ts()?)
    }

    #[wasm_bindgen(js_name = sampledFunctions)]
    pub fn sampled_functions(
        &self,
        event: Option<String>,
        query: Ts<SampleQuery>,
        start: usize,
        count: usize,
    ) -> Reply<SampledFunctions> {
        Ok(self.0.sample_report(event)?.functions(&query.to_rust()?, start, count).into_ts()?)
    }

    #[wasm_bindgen(js_name = sampledDetail)]
    pub fn sampled_detail(&self, event: Option<String>, id: usize) -> Result<Option<Ts<SampledDetail>>, JsError> {
        Ok(self.0.sample_report(event)?.detail(id).map(|detail| detail.into_ts()).transpose()?)
    }

    #[wasm_bindgen(js_name = sampledInstructions)]
    pub fn sampled_instructions(&self, event: Option<String>, id: usize) -> Replies<SampledInstruction> {
        replies(self.0.sample_report(event)?.instructions(id)?)
    }

    #[wasm_bindgen(js_name = sampledFlame)]
    pub fn sampled_flame(&self, event: Option<String>, node: usize) -> Replies<FlameBar> {
        replies(self.0.sample_report(event)?.flame_graph(node))
    }

    #[wasm_bindgen(js_name = exportSamples)]
    pub fn export_samples(&self, event: Option<String>, format: Ts<SampleFormat>) -> Result<Bytes, JsError> {
        let mut out = Vec::new();
        self.0.sample_report(event)?.export(format.to_rust()?, &SampleQuery::default(), usize::MAX, &mut out)?;
        Ok(Bytes(out))
    }
}
