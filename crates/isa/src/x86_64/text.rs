//! Instructions as text, in Intel's syntax.
//!
//! iced-x86 writes it. yaxpeax, which the analysis uses, lacks the mask instructions and names some others wrongly;
//! `tests.rs` checks that the analysis takes nothing from it that iced denies.

use iced_x86::{Decoder, DecoderOptions, Formatter, MasmFormatter, MemorySizeOptions};

use super::encoding::vector_length;

pub(super) fn of(bytes: &[u8], address: u64) -> (usize, String) {
    let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    if instruction.is_invalid() {
        let length = vector_length(bytes).unwrap_or(bytes.len().min(1));
        let listed: Vec<String> = bytes[..length].iter().map(|byte| format!("{byte:#04x}")).collect();
        return (length, format!(".byte {}", listed.join(", ")));
    }
    let mut text = String::new();
    formatter().format(&instruction, &mut text);
    (instruction.len(), text)
}

/// Of iced's dialects, MASM's is the nearest to objdump's Intel syntax.
fn formatter() -> MasmFormatter {
    let mut formatter = MasmFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    options.set_memory_size_options(MemorySizeOptions::Always);
    options.set_space_after_operand_separator(true);
    formatter
}
