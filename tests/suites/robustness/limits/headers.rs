use bolt_web_elf::{Address, Section, Segment, abi};

use super::{INSTRUMENT, Trial};
use crate::draft::{Draft, words};

const MEGABYTE: usize = 1 << 20;

fn long_name() -> Vec<u8> {
    [&[0][..], &[b'x'; MEGABYTE], &[0]].concat()
}

/// Functions at the entry point, all named by the first string of their table.
fn symbols(draft: &mut Draft, count: usize) -> Vec<u8> {
    let text = *draft.section(".text");
    words([1 | 0x12 << 32 | u64::from(text.index) << 48, text.address.0, 1]).repeat(count)
}

#[test]
fn counts_and_sizes_that_the_file_lacks() {
    let mut draft = Draft::new();
    (draft.sections[0].size, draft.sections[0].info) = (u64::MAX, u32::MAX);
    draft.section(".symtab").size = u64::MAX / 2;
    let mut file = draft.finish();
    // Both counts of headers are then section 0's.
    file[56..62].copy_from_slice(&[0xff, 0xff, 64, 0, 0, 0]);
    Trial::new(file).refuses(INSTRUMENT, "file is").costs_little();
}

#[test]
fn sections_or_segments_that_cover_the_file_many_times() {
    let mut draft = Draft::new();
    draft.add_sections(".rodata", abi::SHT_PROGBITS, &[1; MEGABYTE], 50_000);
    Trial::new(draft.finish()).never_opens("its sections add up to more than 4 times");

    let mut draft = Draft::new();
    let load = Segment { file_size: MEGABYTE as u64, ..*draft.segment(abi::PT_LOAD) };
    draft.add(&[1; MEGABYTE]);
    draft.segments.extend([load; 1000]);
    Trial::new(draft.finish()).never_opens("its loaded segments add up");
}

#[test]
fn many_segments_and_sections_that_many_tables_look_up() {
    let mut draft = Draft::new();
    let (load, bss) = (*draft.segment(abi::PT_LOAD), *draft.section(".bss"));
    for address in (0..30_000).map(|index| Address((1 << 32) + (index << 12))) {
        draft.segments.push(Segment { address, file_size: 0, ..load });
        draft.sections.push(Section { address, ..bss });
    }
    draft.dynamic.extend([(abi::DT_INIT, 1 << 40); 16_000]);
    draft.set_table(abi::DT_RELA, abi::DT_RELASZ, &words([0x2000, 8, 0]).repeat(100_000));
    draft.set_table(abi::DT_INIT_ARRAY, abi::DT_INIT_ARRAYSZ, &[0; 100_000]);
    draft.replace_segment(abi::PT_NOTE, &[0; 200_000]);
    Trial::new(draft.finish()).refuses(INSTRUMENT, "Linux loads 1170").costs_little();
}

#[test]
fn a_dynamic_table_without_end() {
    let mut draft = Draft::new();
    draft.dynamic.extend([(abi::DT_DEBUG, 0)].repeat(100_000));
    Trial::new(draft.finish()).never_opens("more than 16384 dynamic entries");
}

#[test]
fn one_long_name_for_everything() {
    let mut draft = Draft::new();
    let table = symbols(&mut draft, 50_000);
    draft.replace_section(".symtab", &table);
    draft.replace_section(".strtab", &long_name());
    Trial::new(draft.finish()).never_opens("the names of its symbols and libraries add up to more than 16 times");

    let mut draft = Draft::new();
    draft.set_table(abi::DT_STRTAB, abi::DT_STRSZ, &long_name());
    draft.dynamic.extend([(abi::DT_NEEDED, 1); 10_000]);
    Trial::new(draft.finish()).never_opens("the names of its symbols and libraries");

    let mut draft = Draft::new();
    draft.add_sections(".comment", abi::SHT_PROGBITS, &[], 50_000);
    draft.replace_section(".shstrtab", &long_name());
    Trial::new(draft.finish()).never_opens("the names of its sections");

    let member = |name: &str, size: usize| format!("{name:<16}{:<32}{size:<10}`\n", 0);
    let names = "x".repeat(MEGABYTE) + "/\n";
    let archive = format!("!<arch>\n{}{names}{}", member("//", names.len()), member("/0", 0).repeat(20_000));
    Trial::new(archive).refuses("inspect file", "the names of its members");
}

#[test]
fn names_that_never_end() {
    let mut draft = Draft::new();
    let table = symbols(&mut draft, 50_000);
    draft.replace_section(".symtab", &table);
    draft.replace_section(".strtab", &vec![b'x'; 8 * MEGABYTE]);
    Trial::new(draft.finish()).costs_little();
}

#[test]
fn names_that_nest_deeply_or_double_at_each_step() {
    let doubling: String = ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E")).collect();
    let names = [
        format!("_Z1f{}i", "P".repeat(100_000)),
        format!("_Z1f{}i{}", "1aI".repeat(50_000), "E".repeat(50_000)),
        format!("_Z1f1aIiE{doubling}"),
        format!("_ZN1a{}i", "cvT_IN1a".repeat(60)),
        format!("_Z1f{}", "DTcl".repeat(60)),
        format!("_Z{}", "Z1fIL_Z".repeat(60)),
        format!("_Z1f{}", "N1aI".repeat(60)),
        format!("_RINvC1a1f{}uE", "R".repeat(100_000)),
    ];
    for name in names {
        let mut draft = Draft::new();
        let table = symbols(&mut draft, 2);
        draft.replace_section(".symtab", &table);
        draft.replace_section(".strtab", format!("\0{name}\0").as_bytes());
        Trial::new(draft.finish()).succeeds("inspect file --symbols", "");
    }
}

#[test]
fn a_huge_bss_takes_no_room() {
    for (size, expected) in [(1 << 30, 0), (1 << 40, 1)] {
        let mut draft = Draft::new();
        draft.segment(abi::PT_LOAD).memory_size += size;
        draft.section(".bss").size += size;
        let trial = Trial::new(draft.finish());
        let (status, said) = trial.within(1, INSTRUMENT);
        assert_eq!(status, expected, "{said}");
        assert!(status == 1 || trial.0.read("out").len() < MEGABYTE);
        trial.costs_little();
    }
}

#[test]
fn a_huge_alignment_takes_no_room() {
    for align in [1 << 30, 1 << 40, 1 << 61] {
        for kind in [abi::PT_LOAD, abi::PT_NOTE, abi::PT_DYNAMIC] {
            let mut draft = Draft::new();
            draft.segment(kind).align = align;
            Trial::new(draft.finish()).within(1, INSTRUMENT);
        }
        for name in [".interp", ".dynsym", ".eh_frame", ".comment", ".symtab", ".debug_info"] {
            let mut draft = Draft::new();
            draft.section(name).align = align;
            Trial::new(draft.finish()).within(1, "instrument file --mode trace -o out");
        }
    }
}
