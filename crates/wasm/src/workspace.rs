//! All the files that the user has brought. The core's `Collection` documents each request.

use bolt_web_core::workspace::collection::{
    Arrival, Arrived, Collection, Inventory, ProfileUse, START_SIZE, SourceMatch,
};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use web_sys::Blob;

use crate::bytes::blob_of;
use crate::{Bytes, Reply, Report};

/// Programs, libraries, archives, profiles, debug files and sources, in any order.
#[wasm_bindgen]
#[derive(Default)]
pub struct Workspace(pub(crate) Collection);

#[wasm_bindgen]
impl Workspace {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Workspace {
        Self::default()
    }

    /// How many bytes from the start of a file `wanted` needs.
    #[wasm_bindgen(js_name = startSize)]
    pub fn start_size(&self) -> usize {
        START_SIZE
    }

    /// How many bytes from the start of the file `add` needs. A profile ends in room that need not be read.
    pub fn wanted(&self, arrival: Ts<Arrival>, start: Bytes) -> Result<f64, JsError> {
        Ok(self.0.wanted(&arrival.to_rust()?, &start.0) as f64)
    }

    /// Takes any file. `inventory` says what it is, or why it is of no use.
    pub fn add(&mut self, arrival: Ts<Arrival>, contents: Bytes) -> Reply<Arrived> {
        Ok(self.0.add(arrival.to_rust()?, contents.0).into_ts()?)
    }

    /// Notes a file that could not be read.
    pub fn refuse(&mut self, arrival: Ts<Arrival>, reason: String) -> Reply<Arrived> {
        Ok(self.0.refuse(arrival.to_rust()?, reason).into_ts()?)
    }

    pub fn remove(&mut self, ids: Vec<String>) {
        self.0.remove(&ids);
    }

    #[wasm_bindgen(js_name = setUse)]
    pub fn set_use(&mut self, id: &str, usage: Ts<ProfileUse>) -> Result<(), JsError> {
        self.0.set_use(id, usage.to_rust()?);
        Ok(())
    }

    pub fn inventory(&self) -> Reply<Inventory> {
        Ok(self.0.inventory()?.into_ts()?)
    }

    pub fn contents(&self, id: &str) -> Result<Blob, JsValue> {
        blob_of(self.0.contents(id).map_err(JsError::from)?)
    }

    #[wasm_bindgen(js_name = sourceFor)]
    pub fn source_for(&self, path: &str) -> Reply<SourceMatch> {
        Ok(self.0.source_for(path)?.into_ts()?)
    }

    /// On the module with this identity, or on all.
    pub fn report(&self, module: Option<String>) -> Result<Report, JsError> {
        let all = self.0.report()?;
        let place = |wanted: String| all.modules.iter().position(|(identity, _)| *identity == wanted);
        let module = module.map(|it| place(it).ok_or_else(|| JsError::new("there is no profile of this module")));
        Ok(Report { module: module.transpose()?, all })
    }
}
