//! The DWARF expressions that unwind rules may hold.

use super::cursor::Cursor;

/// Calls `visit` with the bytes of each operator, and the register that it reads, if any. Returns `None` for an
/// expression that branches or that we do not know.
pub fn for_each_operator<'a>(expression: &'a [u8], mut visit: impl FnMut(&'a [u8], Option<u16>)) -> Option<()> {
    let mut cursor = Cursor { rest: expression, address: 0 };
    while let Some(opcode) = cursor.byte() {
        let start = cursor.address as usize - 1;
        let mut register = None;
        match opcode {
            // deref; stack operations, arithmetic and comparisons; literals; nop
            0x06 | 0x12..=0x14 | 0x16 | 0x17 | 0x19..=0x22 | 0x24..=0x27 | 0x29..=0x2e | 0x30..=0x4f | 0x96 => {}
            0x08..=0x0f => drop(cursor.take(1 << ((opcode - 8) / 2))?),
            0x15 | 0x94 => drop(cursor.byte()?),
            0x10 | 0x11 | 0x23 => drop(cursor.uleb()?),
            0x70..=0x8f | 0x92 => {
                register =
                    Some(if opcode == 0x92 { cursor.uleb()?.try_into().ok()? } else { u16::from(opcode - 0x70) });
                cursor.sleb()?;
            }
            _ => return None,
        }
        visit(&expression[start..cursor.address as usize], register);
    }
    Some(())
}
