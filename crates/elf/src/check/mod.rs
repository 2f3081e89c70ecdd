//! Finds what would break a loader, a linker or an unwinder.

mod hooks;
mod relocations;
mod segments;
mod unwind;

use object::elf as abi;

use crate::{Address, Elf, RelocationMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The file will fail to load, link or unwind.
    Error,
    /// It works, but not everywhere, or without a protection or a feature.
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    /// The rule's stable name, such as `eh-frame-hdr-unsorted`.
    pub code: &'static str,
    /// One sentence about the first case.
    pub message: String,
    pub address: Option<Address>,
    /// How many cases the file has.
    pub count: u64,
}

/// One finding for each rule that the file breaks, errors first.
pub fn check(elf: &Elf<'_>) -> Vec<Finding> {
    let map = RelocationMap::read(elf);
    let mut report = Report::default();
    for diagnostic in elf.diagnostics.iter().chain(&map.diagnostics) {
        report.error("damaged", None, || format!("the file is damaged: {diagnostic}"));
    }
    if elf.is_debug_file() {
        report.note("debug-file", None, || "this is a separate debug file, which is never loaded".into());
    } else if elf.is_packed_by_upx() {
        report.note("packed", None, || "this program is packed by UPX, so only its unpacker can be checked".into());
    } else {
        relocations::check(elf, &map, &mut report);
        if matches!(elf.header.file_type, abi::ET_EXEC | abi::ET_DYN) {
            segments::check(elf, &mut report);
            unwind::check(elf, &mut report);
            hooks::check(elf, &map, &mut report);
        } else {
            check_llvm_sections(elf, &map, &mut report);
        }
    }
    report.findings.sort_by_key(|finding| finding.severity);
    report.findings
}

fn check_llvm_sections(elf: &Elf<'_>, map: &RelocationMap, report: &mut Report) {
    if let Some(graph) = elf.call_graph(map) {
        if let Some(problem) = graph.problem {
            report.warning("call-graph-invalid", None, || format!("the call-graph profile is unusable: {problem}"));
        } else if graph.is_old() {
            report.warning("call-graph-old", None, || {
                "the call-graph profile is in the old form, which lld ignores; the edit upgrade-call-graph converts it".into()
            });
        }
    }
    if let Some(problem) = elf.address_significance().and_then(|table| table.problem) {
        report.warning("addrsig-invalid", None, || format!("lld's --icf=safe cannot use .llvm_addrsig: {problem}"));
    }
}

#[derive(Default)]
struct Report {
    findings: Vec<Finding>,
}

macro_rules! severities {
    ($($method:ident: $severity:ident),*) => {$(
        fn $method(&mut self, code: &'static str, address: Option<Address>, message: impl FnOnce() -> String) {
            self.add(Severity::$severity, code, address, message);
        }
    )*};
}

impl Report {
    severities!(error: Error, warning: Warning, note: Note);

    fn add(
        &mut self,
        severity: Severity,
        code: &'static str,
        address: Option<Address>,
        message: impl FnOnce() -> String,
    ) {
        match self.findings.iter_mut().find(|finding| (finding.severity, finding.code) == (severity, code)) {
            Some(finding) => finding.count += 1,
            None => self.findings.push(Finding { severity, code, message: message(), address, count: 1 }),
        }
    }
}
