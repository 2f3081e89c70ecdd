//! What a collection's recordings give: its report, and its optimised modules.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Collection, ProfileUse};
use crate::profile::{ProfileSide, WorkspaceReport};
use crate::samples::SampleReport;
use crate::tree::{Fate, optimize_member};
use crate::workspace::{Contents, ReportScope};
use crate::{Error, Optimized, Progress, Result, hex_digits, optimize, refuse_unfit};

pub struct CollectionReport {
    pub whole: WorkspaceReport,
    /// For each of its reports, the module's identity and bytes.
    pub modules: Vec<(String, Contents)>,
    /// Every source file that the modules' DWARF names.
    pub(super) source_paths: OnceCell<BTreeSet<String>>,
}

impl Collection {
    /// It is kept until a file that it depends on changes.
    pub fn report(&self) -> Result<Rc<CollectionReport>> {
        if let Some(report) = self.report.get() {
            return Ok(report.clone());
        }
        let (workspace, scope) = (self.workspace()?, ReportScope { lines: true, ..ReportScope::default() });
        let baselines = self.workspace_with(&[(ProfileUse::Baseline, ProfileSide::Current)])?;
        let (mut whole, mut modules) = (workspace.report(&scope, &|_, _| ())?, Vec::new());
        for (module, report) in workspace.recorded(&scope).into_iter().zip(&mut whole.reports) {
            if baselines.has_recordings(module.identity) {
                report.compare_with(&baselines.gather(module.identity, &|_, _| ())?.0.sum);
            }
            modules.push((hex_digits(&module.identity), module.file().open()?));
        }
        let report = Rc::new(CollectionReport { whole, modules, source_paths: OnceCell::new() });
        Ok(self.report.get_or_init(|| report).clone())
    }

    /// On the current recordings by perf and `.fdata` files that are of some module. The last one is kept likewise.
    pub fn sample_report(&self, event: Option<String>) -> Result<Rc<SampleReport>> {
        if let Some((_, report)) = self.sample_report.borrow().as_ref().filter(|(asked, _)| *asked == event) {
            return Ok(report.clone());
        }
        let (mut workspace, owners) = (self.with_perf_data(self.modules()?.clone(), false), self.fdata_owners()?);
        workspace.drop_foreign_samples();
        let mut fdata = Vec::new();
        for module in workspace.modules() {
            let files = self.fdata_of(module.identity, &owners).into_iter().filter_map(|entry| entry.file());
            fdata.extend(files.map(|file| (file, module)));
        }
        let scope = ReportScope { lines: true, ..ReportScope::default() };
        let report = Rc::new(workspace.sample_report_with(fdata, &scope, event.as_deref())?);
        self.sample_report.replace(Some((event, report.clone())));
        Ok(report)
    }

    /// Optimises the file `id`, or in its place `edited`, whose code is at the same addresses. One of several
    /// (`is_member`) is refused where the command line would copy it. `earlier` is a file whose profiles are to serve.
    pub fn optimize(
        &self,
        id: &str,
        edited: Option<&[u8]>,
        is_member: bool,
        earlier: Option<&str>,
        debug_name: Option<String>,
        progress: &dyn Fn(Progress),
    ) -> Result<Optimized> {
        let (workspace, original) = (self.with_perf_data(self.workspace()?, false), self.contents(id)?);
        refuse_unfit(original)?;
        let module_of = |id: &str| {
            let module = self.entry(id)?.module().and_then(|identity| workspace.module(identity));
            module.ok_or_else(|| Error::new("this is no program or library"))
        };
        let (module, profiled) = (module_of(id)?, module_of(earlier.unwrap_or(id))?);
        let fdata = self.fdata_of(profiled.identity, &self.fdata_owners()?);
        if is_member && edited.is_none() && fdata.is_empty() && earlier.is_none() {
            return match optimize_member(original, &workspace, &[], debug_name, &|_, _| (), progress)? {
                Fate::Rewritten(done) => Ok(done),
                Fate::Copied(reason) => Err(Error::new(reason)),
            };
        }
        let (program, debug) = (profiled.file().open()?, workspace.debug_contents(profiled)?);
        let mut input = workspace.optimizer_input(profiled, &|_, _| ())?;
        input.debug_name = debug_name;
        for text in fdata.iter().filter_map(|entry| entry.contents()) {
            input.add_fdata(text, &program, debug.files().main)?;
        }
        let (input, debug) = (workspace.lend(input, profiled, module)?, workspace.debug_contents(module)?);
        // An unstripped twin is its module's debug file, and needs none itself.
        let debug = debug.files().main.filter(|&debug| !std::ptr::eq(debug, &**original));
        match optimize(edited.unwrap_or(original), debug, &input, progress)? {
            done if is_member && edited.is_none() && done.file.totals.moved_functions == 0 => {
                Err(Error::new("the profile promises no gain"))
            }
            done => Ok(done),
        }
    }
}
