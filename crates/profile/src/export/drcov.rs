//! DynamoRIO's coverage log, which the coverage plug-ins of disassemblers read: a text header, then for each block that
//! ran a u32 offset from the module's base, a u16 size and a u16 module number.

use super::{Lack, Module, one_line, shifts};

pub fn drcov(modules: &[Module<'_>]) -> Result<Vec<u8>, Lack> {
    if modules.iter().all(|(profile, _)| profile.blocks.is_empty()) {
        return Err(Lack::Blocks);
    }
    let (mut rows, mut table) = (Vec::new(), Vec::new());
    for (id, ((profile, program), shift)) in
        (0..=u16::MAX).zip(modules.iter().zip(shifts(modules.iter().map(|&(_, program)| program))))
    {
        let [base, end, entry] =
            [program.image.start, program.image.end, program.header.entry.0].map(|address| address.wrapping_add(shift));
        let path = one_line(&program.path);
        rows.push(format!("{id}, {base:#018x}, {end:#018x}, {entry:#018x}, 0x00000000, 0x00000000, {path}\n"));
        for block in profile.blocks.iter().filter(|block| block.count.at_least() > 0) {
            for start in block.range().step_by(u16::MAX.into()) {
                let size = u16::try_from(block.range().end - start).unwrap_or(u16::MAX);
                if let Some(offset) = start.checked_sub(program.image.start).and_then(|it| u32::try_from(it).ok()) {
                    table.extend(offset.to_le_bytes().into_iter().chain(size.to_le_bytes()).chain(id.to_le_bytes()));
                }
            }
        }
    }
    let header = format!(
        "DRCOV VERSION: 2\n\
         DRCOV FLAVOR: drcov\n\
         Module Table: version 2, count {}\n\
         Columns: id, base, end, entry, checksum, timestamp, path\n\
         {}\
         BB Table: {} bbs\n",
        rows.len(),
        rows.concat(),
        table.len() / 8,
    );
    Ok([header.into_bytes(), table].concat())
}
