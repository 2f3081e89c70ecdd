//! Cloned jump tables and label tables, and the tables of lookups.

use bolt_web_isa::{Reference, Traits};
use bolt_web_tests::Cpu;
use bolt_web_verify::Problem;
use bolt_web_verify::witness::{Dispatch, Meaning};

use crate::specimen::{COUNTED, EDGES, OPTIMISED, Specimen};

/// Each entry, with its address.
pub fn entries(specimen: &Specimen, Dispatch { table, entries, .. }: &Dispatch) -> Vec<(u64, Vec<u8>)> {
    let addresses = (table.address..).step_by(table.width.into()).take(*entries as usize);
    addresses.map(|address| (address, specimen.bytes(address)[..table.width.into()].to_vec())).collect()
}

pub fn clone_of<'a>(specimen: &'a Specimen, function: &str) -> &'a Dispatch {
    let found = specimen.unit(function).dispatches.iter().find(|it| matches!(it.meaning, Meaning::Clone(_)));
    found.unwrap_or_else(|| panic!("{:?}: {function} has no clone", specimen.cpu))
}

#[test]
fn an_entry_of_a_clone_that_leads_to_another_case() {
    let fixed = Specimen::new(Cpu::X86_64, "-fno-pie -no-pie", EDGES);
    for specimen in COUNTED.iter().chain(&*OPTIMISED).chain([&fixed]) {
        for function in ["cases", "constant_labels"] {
            let entries = entries(specimen, clone_of(specimen, function));
            for (entry, other) in entries.iter().zip(entries.iter().cycle().skip(1)) {
                specimen.assert_refused((entry.0, other.1.clone()), function, Problem::Table);
                specimen.assert_refused(specimen.flipped(entry.0 + 2, 1), function, Problem::Table);
            }
        }
    }
}

#[test]
fn code_that_reads_its_clone_from_elsewhere() {
    for specimen in &*COUNTED {
        let dispatch = clone_of(specimen, "cases");
        let distance = (dispatch.table.address.wrapping_sub(dispatch.table.base) as u32).to_le_bytes();
        let reader = specimen.instructions("cases").into_iter().rfind(|it| {
            let is_relative = matches!(it.instruction.reference, Reference::Address(_) | Reference::Upper(_));
            let has_distance = specimen.bytes(it.address)[..it.instruction.length.into()].ends_with(&distance);
            let is_moved = it.stands_for.is_some_and(|old| old.traits.has(Traits::POSITION_DEPENDENT));
            dispatch.code.contains(&it.address) && !is_moved && (is_relative || has_distance)
        });
        let reader = reader.unwrap();
        let last_but_one = reader.address + u64::from(reader.instruction.length) - 2;
        specimen.assert_refused(specimen.flipped(last_but_one, 1), "cases", Problem::Table);
    }
}

#[test]
fn an_entry_of_a_lookup_that_leads_to_another_label() {
    for specimen in &*COUNTED {
        let dispatch = &specimen.unit("writable_labels").dispatches[0];
        assert!(matches!(dispatch.meaning, Meaning::Lookup { .. }));
        let (hits, misses): (Vec<_>, Vec<_>) = entries(specimen, dispatch).into_iter().partition(|it| it.1 != [0; 4]);
        for (address, _) in [&hits[1], &misses[0]] {
            specimen.assert_refused((*address, hits[0].1.clone()), "writable_labels", Problem::Table);
        }
    }
}
