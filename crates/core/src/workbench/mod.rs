//! An open ELF file, and the questions that can be asked of it: one method per request.
//!
//! The file is never copied or changed. Edits are a list laid over it, and relocation rows are served in windows from
//! an index that is built on first use.

mod archive;
mod code;
mod detail;
mod edits;
mod findings;
mod formula;
mod index;
mod layout;
mod llvm;
mod locate;
mod names;
mod object_steps;
mod overview;
mod rows;
mod steps;
mod summary;
mod symbols;

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;

use bolt_web_elf::{Elf, RelocationMap, Versions};
use bolt_web_profile::Symbols;

pub use self::archive::{ArchiveMember, archive_members};
pub(crate) use self::code::CopyMap;
pub use self::code::{
    CodeFunction, CodeFunctionWindow, CodeLine, CodeTarget, Disassembly, Reference, ReferenceKind, References,
};
pub use self::detail::{RelocationDetail, RelocationTypeInfo};
pub use self::edits::{Edit, EditList, EditOutcome, LoaderView, ObjectOffer, Selector, ValueType};
pub use self::findings::{Finding, Severity, check};
pub use self::formula::FormulaTerm;
pub use self::layout::{HexWindow, Layout, SectionRow, SegmentRow};
pub use self::llvm::{AddressSignificance, CallGraph, CallGraphEdge, CallGraphForm, LlvmSections, XraySled};
pub use self::locate::{LocateRequest, Location, LocationKind};
pub use self::names::Spot;
pub(crate) use self::names::is_called;
pub use self::overview::{Density, NamedCount, RelocationOverview, SectionFlow};
pub use self::rows::{
    PositionRange, RelocationColumn, RelocationFilter, RelocationQuery, RelocationRow, RelocationWindow,
};
pub use self::steps::{Step, StepPhase};
pub use self::summary::{DynamicRow, NoteRow, Summary, TableRow};
pub use self::symbols::{SymbolQuery, SymbolRow, SymbolWindow};
use crate::workspace::Contents;
use crate::{Result, profile};

/// The most rows that one window holds.
const LARGEST_WINDOW: usize = 10_000;

type Bytes<'a> = Box<dyn Deref<Target = [u8]> + 'a>;

self_cell::self_cell!(
    struct File<'a> {
        owner: Bytes<'a>,
        #[covariant]
        dependent: Parsed,
    }
);

struct Parsed<'a> {
    elf: Elf<'a>,
    versions: Versions<'a>,
}

pub struct Workbench<'a> {
    file: File<'a>,
    /// With the edits applied.
    map: RelocationMap,
    edits: edits::Applied,
    regions: names::Regions,
    labels: OnceCell<names::Labels>,
    search_keys: OnceCell<names::SearchKeys>,
    functions: OnceCell<code::Functions>,
    debug_file: Option<Contents>,
    function_names: OnceCell<Symbols>,
    uses: OnceCell<Vec<code::Use>>,
    operand_ends: OnceCell<index::OperandEnds>,
    copies: Option<CopyMap>,
    /// Needed libraries, by the names that the file knows them by.
    libraries: Vec<(String, Bytes<'a>)>,
    index: OnceCell<index::Index>,
    /// The rows of the latest query.
    selection: RefCell<Option<rows::Selection>>,
}

impl<'a> Workbench<'a> {
    /// Takes a `Vec<u8>` to own the bytes, or a slice to borrow them.
    pub fn open(bytes: impl Deref<Target = [u8]> + 'a) -> Result<Self> {
        let file = File::try_new(Box::new(bytes), |bytes| {
            Elf::parse(bytes).map(|elf| Parsed { versions: elf.versions(), elf })
        })?;
        let elf = &file.borrow_dependent().elf;
        let (map, regions) = (RelocationMap::read(elf), names::Regions::new(elf));
        let (labels, search_keys, functions, uses, operand_ends, copies, libraries, index, selection) =
            Default::default();
        Ok(Self {
            file,
            map,
            edits: edits::Applied::default(),
            regions,
            labels,
            search_keys,
            functions,
            debug_file: None,
            function_names: OnceCell::new(),
            uses,
            operand_ends,
            copies,
            libraries,
            index,
            selection,
        })
    }

    /// Takes names from a debug file that is known to be this file's.
    pub fn set_debug_file(&mut self, debug_file: Option<Contents>) {
        (self.debug_file, self.function_names, self.functions) = (debug_file, OnceCell::new(), OnceCell::new());
    }

    /// The names that reports use. There are none for an object file, whose symbols have no addresses.
    fn function_names(&self) -> &Symbols {
        self.function_names.get_or_init(|| {
            let debug_file = self.debug_file.as_deref().and_then(|bytes| Elf::parse(bytes).ok());
            if self.elf().is_object() { Symbols::default() } else { profile::symbols(self.elf(), debug_file.as_ref()) }
        })
    }

    /// The file as it was opened, without the edits.
    pub fn bytes(&self) -> &[u8] {
        self.elf().data
    }

    pub fn elf(&self) -> &Elf<'_> {
        &self.file.borrow_dependent().elf
    }

    fn versions(&self) -> &Versions<'_> {
        &self.file.borrow_dependent().versions
    }
}

/// Names in a file are bytes.
fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

/// A constant's name without its prefix, or else its number.
fn constant(name: Option<&str>, prefix: &str, number: u64) -> String {
    name.map_or_else(|| format!("{number:#x}"), |name| name.trim_start_matches(prefix).to_owned())
}
