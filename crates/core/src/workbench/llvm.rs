//! LLVM's call-graph profile, address-significance table and XRay map, with names in place of indices.

use bolt_web_elf::Place;
use bolt_web_elf::llvm::Sled;
use serde::Serialize;

use super::names::symbol_name;
use super::{Workbench, text};
use crate::Hex;

/// As `llvm-xray extract` names them.
const SLED_KINDS: [&str; 6] =
    ["function-enter", "function-exit", "tail-exit", "log-args-enter", "custom-event", "typed-event"];

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct LlvmSections {
    pub call_graph: Option<CallGraph>,
    pub address_significance: Option<AddressSignificance>,
    pub xray: Vec<XraySled>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum CallGraphForm {
    Relocations,
    /// The old form, which the edit `upgrade-call-graph` converts.
    SymbolIndices,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CallGraph {
    pub form: CallGraphForm,
    pub edges: Vec<CallGraphEdge>,
    /// Why the edges cannot be relied on.
    pub problem: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CallGraphEdge {
    pub caller: String,
    pub callee: String,
    /// A float, since LLVM's weights can exceed what a JavaScript integer holds.
    #[serde(serialize_with = "exact_or_float")]
    pub weight: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct AddressSignificance {
    /// Their indices, as `#7`, if the table is invalid.
    pub symbols: Vec<String>,
    /// Why the table is invalid.
    pub problem: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct XraySled {
    /// The function's id.
    pub id: u32,
    pub address: Hex,
    pub function: Hex,
    pub name: Option<String>,
    pub kind: &'static str,
    pub always_instrument: bool,
    pub version: u8,
}

fn exact_or_float<S: serde::Serializer>(&weight: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    if weight < 1 << 53 { serializer.serialize_u64(weight) } else { serializer.serialize_f64(weight as f64) }
}

impl Workbench<'_> {
    pub fn llvm_sections(&self) -> LlvmSections {
        let elf = self.elf();
        // A name looked up by a stale index would mislead.
        let name = |index: u32, is_stale: bool| match elf.symbols.get(index).filter(|_| !is_stale) {
            Some(symbol) => text(symbol_name(elf, &symbol)),
            None => format!("#{index}"),
        };
        let call_graph = elf.call_graph(&self.map).map(|graph| {
            let is_stale = graph.is_old() && graph.problem.is_some();
            let edges = graph.edges.iter().map(|edge| CallGraphEdge {
                caller: name(edge.caller, is_stale),
                callee: name(edge.callee, is_stale),
                weight: edge.weight,
            });
            let is_old = graph.is_old() && !self.edits.upgrades_call_graph;
            let form = if is_old { CallGraphForm::SymbolIndices } else { CallGraphForm::Relocations };
            CallGraph { form, edges: edges.collect(), problem: graph.problem }
        });
        let address_significance = elf.address_significance().map(|table| AddressSignificance {
            symbols: table.symbols.iter().map(|&index| name(index, table.problem.is_some())).collect(),
            problem: table.problem,
        });
        LlvmSections {
            call_graph,
            address_significance,
            xray: elf.xray_sleds(&self.map).iter().map(|sled| self.sled(sled)).collect(),
        }
    }

    fn sled(&self, sled: &Sled) -> XraySled {
        XraySled {
            id: sled.function_id,
            address: sled.address.into(),
            function: sled.function.into(),
            name: self.spot(Place { section: sled.section, offset: sled.function.0 }).symbol,
            kind: SLED_KINDS.get(usize::from(sled.kind)).copied().unwrap_or("unknown"),
            always_instrument: sled.always_instrument,
            version: sled.version,
        }
    }
}
