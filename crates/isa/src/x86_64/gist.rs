//! What is left of an instruction without its registers and addresses.

use yaxpeax_x86::long_mode::{self as yax, Opcode, Operand, RegSpec};

use super::decode::{address_parts, immediate};
use crate::Gist;

const STACK: RegSpec = RegSpec::rsp();
const FRAME: RegSpec = RegSpec::rbp();

pub(super) fn of(bytes: &[u8], parsed: &yax::Instruction) -> Option<Gist> {
    if let [code @ 0x70..=0x7f, _] | [0x0f, code @ 0x80..=0x8f, _, _, _, _] = *bytes {
        // Swapping a comparison's operands turns "below" into "above", so the two have one action.
        let test = code >> 1 & 7;
        let action = [0, 1, 2, 1, 4, 5, 6, 6][usize::from(test)];
        return Some(Gist { action, detail: test.into(), is_negated: code & 1 != 0 });
    }
    let (opcode, mut kinds, mut detail) = (parsed.opcode(), 0, 0_u32);
    let mut only_shuffles = true;
    for operand in (0..parsed.operand_count()).map(|position| parsed.operand(position)) {
        let (kind, number) = match (address_parts(&operand), immediate(&operand), &operand) {
            (Some((Some(STACK), ..)), ..) | (.., Operand::Register { .. }) => (0, 0),
            (Some((None | Some(RegSpec::RIP), ..)), ..) => (1, 0),
            (Some((Some(FRAME), None, _, ..0)), ..) => (0, 0),
            (Some((_, index, _, displacement)), ..) => (2 + u32::from(index.is_some()), displacement),
            (_, Some(number), _) => (4, number),
            _ => (5, 0),
        };
        only_shuffles &= kind == 0;
        (kinds, detail) = (kinds * 6 + kind, detail.wrapping_mul(0x10001).wrapping_add(number as u32));
    }
    let is_frame = parsed.operand_count() == 2 && parsed.operand(0) == Operand::Register { reg: STACK };
    let is_copy = matches!(opcode, Opcode::MOV | Opcode::MOVAPS | Opcode::PUSH | Opcode::POP) && only_shuffles;
    (!is_frame && !is_copy).then(|| Gist::of((opcode as u32 + 1) << 12 | kinds, detail))
}
