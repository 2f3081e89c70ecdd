//! Requests about the open program's profiles.

use bolt_web_core::Hex;
use bolt_web_core::profile::{
    CodeTile, CountedCode, CountedFile, DifferenceQuery, DifferenceRows, ExportFormat, FunctionCalls, FunctionQuery,
    FunctionRow, FunctionRows, ProfileOutline, ProfileSession, ProfileSide, ProfileSummary, Report, TreemapQuery,
};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Binary, Bytes, Replies, Reply, replies};

/// How many bytes from the start of a file `profileOutline` needs.
#[wasm_bindgen(js_name = profileOutlineSize)]
pub fn profile_outline_size() -> usize {
    bolt_web_core::profile::OUTLINE_SIZE
}

/// Takes the start of a file of `size` bytes, and gives nothing if that is no profile.
#[wasm_bindgen(js_name = profileOutline)]
pub fn profile_outline(start: Bytes, size: f64) -> Result<Option<Ts<ProfileOutline>>, JsError> {
    Ok(bolt_web_core::profile::outline(&start.0, size as u64).map(|outline| outline.into_ts()).transpose()?)
}

#[wasm_bindgen]
impl Binary {
    /// Forgets all profiles and debug files.
    #[wasm_bindgen(js_name = clearProfiles)]
    pub fn clear_profiles(&mut self) {
        *self.profiles().0 = ProfileSession::default();
    }

    /// Returns false for a profile of another program or build. A run counts once, however many of the files hold it.
    /// `name` is for messages about several files.
    #[wasm_bindgen(js_name = addProfile)]
    pub fn add_profile(
        &mut self,
        profile: Bytes,
        side: Ts<ProfileSide>,
        name: Option<String>,
    ) -> Result<bool, JsError> {
        let (profiles, program) = self.profiles();
        Ok(profiles.add_profile(program, &profile.0, side.to_rust()?, name)?)
    }

    /// Throws if the profiles cannot be counted together, as every request about them then would.
    #[wasm_bindgen(js_name = checkProfiles)]
    pub fn check_profiles(&mut self) -> Result<(), JsError> {
        Ok(self.profiles().0.add_up()?)
    }

    #[wasm_bindgen(js_name = addDebugFile)]
    pub fn add_debug_file(&mut self, file: Bytes) -> Result<(), JsError> {
        let (profiles, program) = self.profiles();
        Ok(profiles.add_debug_file(program, file.0)?)
    }

    #[wasm_bindgen(js_name = profileSummary)]
    pub fn profile_summary(&mut self) -> Reply<ProfileSummary> {
        Ok(self.report()?.summary().into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledFunctions)]
    pub fn profiled_functions(&mut self, query: Ts<FunctionQuery>, start: usize, count: usize) -> Reply<FunctionRows> {
        Ok(self.report()?.functions(&query.to_rust()?, start, count).into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledPosition)]
    pub fn profiled_position(&mut self, query: Ts<FunctionQuery>, function: Ts<Hex>) -> Result<Option<usize>, JsError> {
        Ok(self.report()?.position(&query.to_rust()?, function.to_rust()?))
    }

    /// The function that holds `address`.
    #[wasm_bindgen(js_name = profiledFunction)]
    pub fn profiled_function(&mut self, address: Ts<Hex>) -> Result<Option<Ts<FunctionRow>>, JsError> {
        Ok(self.report()?.function(address.to_rust()?).map(|row| row.into_ts()).transpose()?)
    }

    #[wasm_bindgen(js_name = profiledCalls)]
    pub fn profiled_calls(&mut self, function: Ts<Hex>) -> Reply<FunctionCalls> {
        Ok(self.report()?.calls(function.to_rust()?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledCode)]
    pub fn profiled_code(&mut self, function: Ts<Hex>) -> Reply<CountedCode> {
        let (profiles, program) = self.profiles();
        Ok(profiles.report(program)?.code(program, function.to_rust()?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledSource)]
    pub fn profiled_source(&mut self, function: Ts<Hex>) -> Replies<CountedFile> {
        replies(self.report()?.source(function.to_rust()?)?)
    }

    #[wasm_bindgen(js_name = profiledTreemap)]
    pub fn profiled_treemap(&mut self, query: Ts<TreemapQuery>) -> Reply<CodeTile> {
        Ok(self.report()?.treemap(&query.to_rust()?).into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledDifferences)]
    pub fn profiled_differences(
        &mut self,
        query: Ts<DifferenceQuery>,
        start: usize,
        count: usize,
    ) -> Reply<DifferenceRows> {
        Ok(self.report()?.differences(&query.to_rust()?, start, count)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = exportProfile)]
    pub fn export_profile(&mut self, format: Ts<ExportFormat>) -> Result<Bytes, JsError> {
        let (profiles, program) = self.profiles();
        Ok(Bytes(profiles.report(program)?.export(program, format.to_rust()?)?))
    }
}

impl Binary {
    pub(crate) fn report(&mut self) -> Result<&Report, JsError> {
        let (profiles, program) = self.profiles();
        Ok(profiles.report(program)?)
    }
}
