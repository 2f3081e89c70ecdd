//! Instructions as text. yaxpeax writes it, but for the forms that it gets wrong.

use yaxpeax_arm::armv8::a64::Operand;

use super::Word;
use super::decode::parse;

const EXTENSIONS: [&str; 8] = ["uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw", "sxtx"];

pub(super) fn of(word: Word, address: u64) -> String {
    if word.is(0xffff_ff3f, 0xd503_241f) {
        return ["bti", "bti c", "bti j", "bti jc"][word.bits(6, 2) as usize].to_owned();
    }
    let Some(parsed) = parse(word) else { return format!(".inst {:#010x}", word.0) };
    let mut text = parsed.to_string();
    let offset = parsed.operands.iter().find_map(|operand| match *operand {
        Operand::PCOffset(offset) => Some(offset),
        _ => None,
    });
    if let (Some(offset), Some(sign)) = (offset, text.find('$')) {
        let target = if word.is_address() { word.address(address) } else { address.wrapping_add_signed(offset) };
        text.replace_range(sign.., &format!("{target:#x}"));
    }
    // An addition or subtraction that extends a 32-bit register. yaxpeax leaves `uxtw` out, or calls it `lsl`.
    if word.is(0x1fe0_0000, 0x0b20_0000) && !text.contains("xt") && word.bits(13, 3) != 3 {
        text.truncate(text.find(", lsl").unwrap_or(text.len()));
        text += &format!(", {} #{}", EXTENSIONS[word.bits(13, 3) as usize], word.bits(10, 3));
    }
    // Only the scalar form of `dup` is also called `mov`.
    if word.is(0xbfe0_fc00, 0x0e00_0400) {
        text = text.replacen("mov", "dup", 1);
    }
    text
}
