//! The workbench's requests. The core's `Workbench` documents each of them.

use bolt_web_core::Hex;
use bolt_web_core::workbench::{
    self, ArchiveMember, Density, Edit, EditList, EditOutcome, Finding, HexWindow, Layout, LlvmSections, LoaderView,
    LocateRequest, Location, ObjectOffer, RelocationDetail, RelocationFilter, RelocationOverview, RelocationQuery,
    RelocationTypeInfo, RelocationWindow, Step, Summary, SymbolQuery, SymbolWindow,
};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Binary, Bytes, Replies, Reply, replies};

/// The members of a static library, or undefined for any other file.
#[wasm_bindgen(js_name = archiveMembers)]
pub fn archive_members(file: Bytes) -> Result<Option<Vec<Ts<ArchiveMember>>>, JsError> {
    workbench::archive_members(&file.0)?.map(replies).transpose()
}

#[wasm_bindgen]
impl Binary {
    pub fn summary(&self) -> Reply<Summary> {
        Ok(self.workbench.summary().into_ts()?)
    }

    pub fn check(&self) -> Replies<Finding> {
        replies(self.workbench.check()?)
    }

    pub fn layout(&self) -> Reply<Layout> {
        Ok(self.workbench.layout().into_ts()?)
    }

    pub fn locate(&self, request: Ts<LocateRequest>) -> Replies<Location> {
        replies(self.workbench.locate(&request.to_rust()?)?)
    }

    pub fn hex(&self, offset: Ts<Hex>, length: usize) -> Reply<HexWindow> {
        Ok(self.workbench.hex(offset.to_rust()?, length).into_ts()?)
    }

    pub fn steps(&self) -> Replies<Step> {
        replies(self.workbench.steps())
    }

    pub fn symbols(&self, query: Ts<SymbolQuery>, start: usize, count: usize) -> Reply<SymbolWindow> {
        Ok(self.workbench.symbols(&query.to_rust()?, start, count).into_ts()?)
    }

    #[wasm_bindgen(js_name = hasSymbol)]
    pub fn has_symbol(&self, name: &str) -> bool {
        self.workbench.has_symbol(name)
    }

    #[wasm_bindgen(js_name = llvmSections)]
    pub fn llvm_sections(&self) -> Reply<LlvmSections> {
        Ok(self.workbench.llvm_sections().into_ts()?)
    }

    pub fn relocations(&self, query: Ts<RelocationQuery>, start: usize, count: usize) -> Reply<RelocationWindow> {
        Ok(self.workbench.relocations(&query.to_rust()?, start, count).into_ts()?)
    }

    pub fn relocation(&self, id: u32) -> Reply<RelocationDetail> {
        Ok(self.workbench.relocation(id)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = rowOfRelocation)]
    pub fn row_of_relocation(&self, query: Ts<RelocationQuery>, id: u32) -> Result<Option<usize>, JsError> {
        Ok(self.workbench.row_of_relocation(&query.to_rust()?, id))
    }

    #[wasm_bindgen(js_name = relocationOverview)]
    pub fn relocation_overview(&self, filter: Ts<RelocationFilter>) -> Reply<RelocationOverview> {
        Ok(self.workbench.relocation_overview(&filter.to_rust()?).into_ts()?)
    }

    #[wasm_bindgen(js_name = relocationDensity)]
    pub fn relocation_density(&self, filter: Ts<RelocationFilter>, buckets: usize) -> Reply<Density> {
        Ok(self.workbench.relocation_density(&filter.to_rust()?, buckets).into_ts()?)
    }

    #[wasm_bindgen(js_name = relocationTypes)]
    pub fn relocation_types(&self) -> Replies<RelocationTypeInfo> {
        replies(self.workbench.relocation_types())
    }

    /// Replaces the whole list of edits. After an error, which names the bad edit, the old list is still in force.
    #[wasm_bindgen(js_name = setEdits)]
    pub fn set_edits(&mut self, edits: Vec<Ts<Edit>>) -> Reply<EditOutcome> {
        let edits = edits.iter().map(Ts::to_rust).collect::<Result<_, _>>()?;
        Ok(self.workbench.set_edits(edits)?.into_ts()?)
    }

    /// Like `setEdits`, from the JSON that `bolt-web-cli patch` takes.
    #[wasm_bindgen(js_name = importEdits)]
    pub fn import_edits(&mut self, json: Bytes) -> Reply<EditOutcome> {
        Ok(self.workbench.set_edit_list(EditList::parse(&json.0)?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = offerObject)]
    pub fn offer_object(&self, name: &str, object: Bytes) -> Reply<ObjectOffer> {
        Ok(self.workbench.offer_object(name, &object.0)?.into_ts()?)
    }

    /// The interpreter, libraries and run path, with the edits made.
    #[wasm_bindgen(js_name = loaderView)]
    pub fn loader_view(&self) -> Reply<LoaderView> {
        Ok(self.workbench.loader_view()?.into_ts()?)
    }

    #[wasm_bindgen(js_name = editList)]
    pub fn edit_list(&self) -> Reply<EditList> {
        Ok(self.workbench.edit_list().into_ts()?)
    }

    /// The file with the edits made.
    pub fn patched(&self) -> Result<Bytes, JsError> {
        Ok(Bytes(self.workbench.patched()?.into_owned()))
    }
}
