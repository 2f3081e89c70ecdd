//! Relocation tables, as the loader and the linker apply them.

use object::elf as abi;

use super::Report;
use crate::{Address, Class, Elf, Encoding, Relocation, RelocationId, RelocationMap, Role, Table, Tags};

pub(super) fn check(elf: &Elf<'_>, map: &RelocationMap, report: &mut Report) {
    for table in map.tables() {
        if let Role::Dynamic(tags) = table.role {
            check_tags(elf, map, table, tags, report);
        }
    }
    let is_lazy = !elf.binds_now() && elf.kind() != crate::FileKind::StaticPie;
    let may_write_text = elf.has_text_relocations();
    for (_, entry) in map.iter() {
        let table = map.table_of(entry);
        if entry.symbol != 0 && entry.symbol as usize >= table.symbols(elf).len() {
            report.error("relocation-symbol", map.place(entry).address(elf), || {
                format!("{} names symbol {}, which the symbol table does not have", describe(map, entry), entry.symbol)
            });
        }
        match table.role {
            Role::Linker { section } if elf.is_object() => check_within_section(elf, map, entry, section, report),
            Role::Linker { .. } => {}
            role => check_loaded(elf, map, entry, role == Role::Plt && is_lazy, may_write_text, report),
        }
    }
    check_encodings(elf, map, report);
    let has_relr = elf.dynamic_value(abi::DT_RELR).is_some();
    let uses_glibc =
        elf.needed_libraries().contains(&&b"libc.so.6"[..]) && elf.dynamic_value(abi::DT_VERNEED).is_some();
    if has_relr && uses_glibc && !elf.versions().iter().any(|(_, version)| version.name == b"GLIBC_ABI_DT_RELR") {
        report.error("relr-version", None, || {
            "glibc refuses a file that has DT_RELR but does not need version GLIBC_ABI_DT_RELR".into()
        });
    }
}

/// glibc reads RELA and RELR, and REL only where that is the CPU's own form. It passes over any other table.
fn check_encodings(elf: &Elf<'_>, map: &RelocationMap, report: &mut Report) {
    let is_glibcs = |name: &[u8]| name.starts_with(b"libc.so.6") || memchr::memmem::find(name, b"ld-linux").is_some();
    if !elf.needed_libraries().into_iter().chain(elf.interpreter()).any(is_glibcs) {
        return;
    }
    let takes_rel = !map.types.prefers_rela() || elf.header.machine == abi::EM_MIPS;
    for table in map.tables() {
        let is_read = match (table.role, table.encoding) {
            (Role::Dynamic(tags), Encoding::Relr) => tags.address == abi::DT_RELR,
            (Role::Dynamic(_) | Role::Plt, Encoding::Rel) => takes_rel,
            (Role::Dynamic(_) | Role::Plt, encoding) => encoding == Encoding::Rela,
            _ => true,
        };
        if !is_read {
            report.error("relocation-encoding", elf.address_of(table.offset), || {
                let (name, encoding) = (table.name.escape_debug(), table.encoding.name());
                format!(
                    "{name} is in a form that glibc does not read on this CPU ({encoding}), so the file cannot start"
                )
            });
        }
    }
}

fn describe(map: &RelocationMap, entry: &Relocation) -> String {
    format!("the {} at {:#x} in {}", map.types.name(entry.kind), entry.offset, map.table_of(entry).name.escape_debug())
}

fn check_tags(elf: &Elf<'_>, map: &RelocationMap, table: &Table, tags: Tags, report: &mut Report) {
    let at = elf.dynamic_address(tags.address);
    let size = table.encoding.entry_size(elf.format);
    if let Some(tag) = tags.entry_size.filter(|&tag| elf.dynamic_value(tag) != Some(size)) {
        report.error("relocation-entry-size", at, || format!("{tag:?} is missing or is not {size}"));
    }
    let Some((tag, stated)) = tags.relative_count.and_then(|tag| Some((tag, elf.dynamic_value(tag)?))) else { return };
    let is_relative = |&id: &u32| map.class(&map[RelocationId(id)]) == Class::Relative;
    let leading = table.original_ids.clone().take_while(is_relative).count() as u64;
    let message = || format!("{tag:?} is {stated}, but the table starts with {leading} relative entries");
    if stated > leading && map.types.of_class(Class::Relative).is_some() {
        report.error("relative-count", at, || message() + ", so the loader misapplies the rest");
    } else if stated < leading {
        report.warning("relative-count", at, message);
    }
}

fn check_loaded(
    elf: &Elf<'_>,
    map: &RelocationMap,
    entry: &Relocation,
    is_bound_lazily: bool,
    may_write_text: bool,
    report: &mut Report,
) {
    let (description, address) = (map.types.describe(entry.kind), Address(entry.offset));
    if is_bound_lazily && !description.class.binds_lazily() && description.class != Class::Unknown {
        report.error("plt-type", Some(address), || format!("{} cannot be bound lazily", describe(map, entry)));
    }
    if description.class == Class::None {
        return;
    }
    let last = Address(address.0.saturating_add(u64::from(description.width.max(1)) - 1));
    match elf.load_at(address).filter(|segment| segment.contains(last)) {
        Some(segment) if segment.is_writable() => {}
        Some(_) if may_write_text => report.warning("text-relocation", Some(address), || {
            format!("{} makes the loader write to a read-only segment", describe(map, entry))
        }),
        Some(_) => report.error("relocation-not-writable", Some(address), || {
            format!("{} is in a read-only segment, and the file has no DT_TEXTREL", describe(map, entry))
        }),
        None => report.error("relocation-not-writable", Some(address), || {
            format!("{} is outside every segment", describe(map, entry))
        }),
    }
    if description.class == Class::Irelative
        && !map.value(entry).resolver().is_some_and(|resolver| elf.can_call(resolver))
    {
        report.error("resolver-not-code", Some(address), || {
            format!("the resolver of {} is not in an executable segment", describe(map, entry))
        });
    }
    if map.table_of(entry).encoding == Encoding::Relr && !entry.has_addend && description.class == Class::Relative {
        report.warning("relr-not-stored", Some(address), || {
            format!("{} has no addend stored in the file", describe(map, entry))
        });
    }
}

fn check_within_section(elf: &Elf<'_>, map: &RelocationMap, entry: &Relocation, section: u32, report: &mut Report) {
    let end = entry.offset.saturating_add(map.types.describe(entry.kind).width.into());
    let fits = elf.section(section).is_some_and(|section| {
        end <= section.size || section.has_flag(abi::SHF_COMPRESSED) || section.name.starts_with(b".zdebug")
    });
    if !fits && map.class(entry) != Class::None {
        report.error("relocation-outside-section", None, || {
            format!("{} is outside the section that it applies to", describe(map, entry))
        });
    }
}
