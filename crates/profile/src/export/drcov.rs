//! DynamoRIO's coverage log, which the coverage plug-ins of disassemblers read: a text header, then for each block that
//! ran a u32 offset from the module's base, a u16 size and a u16 module number.

use super::{Lack, one_line};
use crate::{Profile, Program};

pub fn drcov(profile: &Profile, program: &Program) -> Result<Vec<u8>, Lack> {
    if profile.blocks.is_empty() {
        return Err(Lack::Blocks);
    }
    let mut table = Vec::new();
    for block in profile.blocks.iter().filter(|block| block.count.at_least() > 0) {
        for start in block.range().step_by(u16::MAX.into()) {
            let size = u16::try_from(block.range().end - start).unwrap_or(u16::MAX);
            if let Some(offset) = start.checked_sub(program.image.start).and_then(|offset| u32::try_from(offset).ok()) {
                table.extend(offset.to_le_bytes().into_iter().chain(size.to_le_bytes()).chain([0, 0]));
            }
        }
    }
    let header = format!(
        "DRCOV VERSION: 2\n\
         DRCOV FLAVOR: drcov\n\
         Module Table: version 2, count 1\n\
         Columns: id, base, end, entry, checksum, timestamp, path\n\
         0, {:#018x}, {:#018x}, {:#018x}, 0x00000000, 0x00000000, {}\n\
         BB Table: {} bbs\n",
        program.image.start,
        program.image.end,
        program.header.entry.0,
        one_line(&program.path),
        table.len() / 8,
    );
    Ok([header.into_bytes(), table].concat())
}
